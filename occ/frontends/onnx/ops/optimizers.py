"""The optimisers of the ai.onnx.preview.training domain.

Each takes a rate and a step count, then all the tensors to optimise, all their gradients, and all
of each kind of state. It gives all the new tensors, then all of each kind of new state.
"""

from collections.abc import Callable, Sequence

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import Result, operator
from occ.ir.scalar import Scalar, Tensor, apply, cast, select
from occ.ir.semantics import F64

_DOMAIN = "ai.onnx.preview.training"


def _optimise(
    node: Node, inputs: Sequence[Tensor], kinds: int, rule: Callable[..., Sequence[Scalar]]
) -> list[Result]:
    """`rule(rate, count, x, gradient, *state)` gives the new x and state, in float64."""
    build, decay, tensors = node.build, node.real("norm_coefficient"), inputs[2:]
    groups, extra = divmod(len(tensors), 2 + kinds)
    if extra:
        raise OccError(f"it takes {2 + kinds} inputs for each tensor, but has {len(tensors)}")
    rate, count = (cast(build.item(x, "the rate and the count"), F64) for x in inputs[:2])

    def updated(group: int, result: int) -> Result:
        def element(*operands: Scalar) -> Scalar:
            x, gradient, *state = (cast(operand, F64) for operand in operands)
            return rule(rate, count, x, decay * x + gradient, *state)[result]

        return build.typed(build.map(element, *tensors[group::groups]), node.input_type(2 + group))

    return [updated(group, result) for result in range(1 + kinds) for group in range(groups)]


@operator("Adagrad", domain=_DOMAIN)
def adagrad(node: Node, *inputs: Tensor) -> list[Result]:
    slowing, epsilon = node.real("decay_factor"), node.real("epsilon")

    def rule(rate: Scalar, count: Scalar, x: Scalar, g: Scalar, squares: Scalar) -> list[Scalar]:
        squares += g * g
        return [x - rate / (1 + count * slowing) * g / (apply("sqrt", squares) + epsilon), squares]

    return _optimise(node, inputs, 1, rule)


@operator("Momentum", domain=_DOMAIN)
def momentum(node: Node, *inputs: Tensor) -> list[Result]:
    alpha, beta = node.real("alpha"), node.real("beta")
    looks_ahead = node.choice("mode", "standard", "nesterov") == "nesterov"

    def rule(rate: Scalar, count: Scalar, x: Scalar, g: Scalar, velocity: Scalar) -> list[Scalar]:
        velocity = alpha * velocity + select(count > 0, beta * g, g)
        return [x - rate * (g + alpha * velocity if looks_ahead else velocity), velocity]

    return _optimise(node, inputs, 1, rule)


@operator("Adam", domain=_DOMAIN)
def adam(node: Node, *inputs: Tensor) -> list[Result]:
    alpha, beta, epsilon = node.real("alpha"), node.real("beta"), node.real("epsilon")
    kept = 1 - node.real("norm_coefficient_post")

    def rule(
        rate: Scalar, count: Scalar, x: Scalar, g: Scalar, mean: Scalar, square: Scalar
    ) -> list[Scalar]:
        mean, square = alpha * mean + (1 - alpha) * g, beta * square + (1 - beta) * g * g
        unbiased = apply("sqrt", 1 - apply("powf", beta, count)) / (1 - apply("powf", alpha, count))
        rate = select(count > 0, rate * unbiased, rate)
        return [kept * (x - rate * mean / (apply("sqrt", square) + epsilon)), mean, square]

    return _optimise(node, inputs, 2, rule)
