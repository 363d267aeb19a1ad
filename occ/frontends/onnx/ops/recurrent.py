"""RNN, GRU and LSTM: one product over all the steps' inputs, then a loop for each direction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.activations import clamp, elu, relu, sigmoid, softplus
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select
from occ.ir.semantics import I64
from occ.ops.builder import Builder
from occ.ops.checks import check_lengths, require_shape

Activation = Callable[[Scalar], Scalar]
Tensors = Sequence[Tensor]

# Each function, with the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Scalar], tuple[float, ...]]] = {
    "relu": (relu, ()),
    "tanh": (lambda x: apply("tanh", x), ()),
    "sigmoid": (sigmoid, ()),
    "affine": (lambda alpha, beta, x: alpha * x + beta, (1, 0)),
    "leakyrelu": (lambda alpha, x: select(x < 0, alpha * x, x), (0.01,)),
    "thresholdedrelu": (lambda alpha, x: select(x >= alpha, x, 0), (1,)),
    "scaledtanh": (lambda alpha, beta, x: alpha * apply("tanh", beta * x), (1, 1)),
    "hardsigmoid": (lambda alpha, beta, x: clamp(alpha * x + beta, 0, 1), (0.2, 0.5)),
    "elu": (lambda alpha, x: elu(x, alpha), (1,)),
    "softsign": (lambda x: x / (1 + abs(x)), ()),
    "softplus": (softplus, ()),
}


@dataclass(frozen=True)
class Step:
    """One step in one direction. A subscript `i` is a member of the batch and a hidden unit."""

    build: Builder
    direction: int
    time: Dim
    activations: Sequence[Activation]
    inputs: Tensor  # x W + Wb, by time, batch and gate unit
    recurrence: Tensor
    bias: Tensor | None

    @property
    def hidden(self) -> Dim:
        return self.recurrence.shape[2]

    def input(self, gate: int, i: Shape) -> Scalar:
        return self.inputs[self.time, i[0], gate * self.hidden + i[1]]

    def recur(self, h: Tensor, gates: range) -> Callable[[int, Shape], Scalar]:
        """h R + Rb for some gates, as one contraction."""
        r, bias, hidden, first = self.recurrence, self.bias, self.hidden, gates.start * self.hidden
        product = totals = self.build.reduce(
            (h.shape[0], len(gates) * hidden),
            (hidden,),
            "add",
            lambda i, k: h[i[0], k[0]] * r[self.direction, first + i[1], k[0]],
        )
        if bias is not None:
            totals = self.build.compute(
                product.shape,
                lambda i: product[i] + bias[self.direction, r.shape[1] + first + i[1]],
            )
        return lambda gate, i: totals[i[0], (gate - gates.start) * hidden + i[1]]


@operator("RNN", since=7)
def rnn(node: Node, *inputs: Tensor | None) -> list[Tensor | None]:
    def cell(step: Step, h: Tensor) -> Tensors:
        (f,), fed_back = step.activations, step.recur(h, range(1))
        return [step.build.compute(h.shape, lambda i: f(step.input(0, i) + fed_back(0, i)))]

    return _recurrent(node, cell, 1, ["Tanh"], _padded(inputs, 6))


@operator("GRU", since=7)
def gru(node: Node, *inputs: Tensor | None) -> list[Tensor | None]:
    build, resets_product = node.build, node.flag("linear_before_reset")

    def cell(step: Step, h: Tensor) -> Tensors:
        (f, g), fed_back = step.activations, step.recur(h, range(3 if resets_product else 2))

        def gate(number: int, i: Shape) -> Scalar:
            return f(step.input(number, i) + fed_back(number, i))

        if not resets_product:
            reset = step.recur(build.compute(h.shape, lambda i: gate(1, i) * h[i]), range(2, 3))

        def element(i: Shape) -> Scalar:
            memory = gate(1, i) * fed_back(2, i) if resets_product else reset(2, i)
            return (1 - gate(0, i)) * g(step.input(2, i) + memory) + gate(0, i) * h[i]

        return [build.compute(h.shape, element)]

    return _recurrent(node, cell, 3, ["Sigmoid", "Tanh"], _padded(inputs, 6))


@operator("LSTM", since=7)
def lstm(node: Node, *inputs: Tensor | None) -> list[Tensor | None]:
    build, is_coupled = node.build, node.flag("input_forget")
    *operands, peepholes = _padded(inputs, 8)

    def cell(step: Step, h: Tensor, c: Tensor) -> Tensors:
        (f, g, squash), fed_back = step.activations, step.recur(h, range(4))

        def gate(number: int, i: Shape, seen: Tensor) -> Scalar:
            total = step.input(number, i) + fed_back(number, i)
            if peepholes is None:
                return f(total)
            return f(total + peepholes[step.direction, number * step.hidden + i[1]] * seen[i])

        def remembered(i: Shape) -> Scalar:
            kept = 1 - gate(0, i, c) if is_coupled else gate(2, i, c)
            return kept * c[i] + gate(0, i, c) * g(step.input(3, i) + fed_back(3, i))

        new_c = build.compute(c.shape, remembered)
        return [build.compute(h.shape, lambda i: gate(1, i, new_c) * squash(new_c[i])), new_c]

    if peepholes and (r := operands[2]) and r.rank == 3:
        require_shape(build, peepholes, (r.shape[0], 3 * r.shape[2]), "P")
    return _recurrent(node, cell, 4, ["Sigmoid", "Tanh", "Tanh"], operands)


def _padded(inputs: Sequence[Tensor | None], count: int) -> list[Tensor | None]:
    return [*inputs, *[None] * (count - len(inputs))]


def _recurrent(
    node: Node,
    cell: Callable[..., Tensors],
    gates: int,
    default_activations: Sequence[str],
    operands: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """`cell(step, *states)` gives the next states, the first of which is the step's output."""
    build, (x, w, r, bias, lengths, *initial) = node.build, operands
    assert x and w and r
    mode = node.choice("direction", "forward", "reverse", "bidirectional")
    backwards = [False, True] if mode == "bidirectional" else [mode == "reverse"]
    activations = _activations(node, default_activations, len(backwards))
    if (layout := node.integer("layout", 0)) not in (0, 1):
        raise OccError(f"'layout' is {layout}, not 0 or 1")

    def swapped(t: Tensor, what: str) -> Tensor:
        require_shape(build, t, (None,) * 3, what)
        return build.transpose(t, (1, 0, 2)) if layout else t

    x = swapped(x, "X")
    require_shape(build, r, (None,) * 3, "R")
    (steps, batch, _), count, hidden = x.shape, len(backwards), r.shape[2]
    if node.has("hidden_size"):
        build.same(node.integer("hidden_size"), hidden, "'hidden_size' and the last axis of R")
    require_shape(build, r, (count, gates * hidden, None), "R")
    require_shape(build, w, (count, gates * hidden, x.shape[2]), "W")
    if bias:
        require_shape(build, bias, (count, 2 * gates * hidden), "B")
    if lengths:
        check_lengths(build, lengths, batch, steps)
    states = [t and swapped(t, "an initial state") for t in initial]
    for state in filter(None, states):
        require_shape(build, state, (count, batch, hidden), "an initial state")

    def run(direction: int) -> Tensors:
        inputs = _projected(build, x, w, bias, direction)

        def body(counter: Dim, carried: Tensors) -> Tensors:
            time = steps - 1 - counter if backwards[direction] else counter
            old, history = carried[: len(states)], carried[len(states) :]
            step = Step(build, direction, time, activations[direction], inputs, r, bias)
            new = cell(step, *old)
            if lengths:
                new = [_until(build, lengths, time, *pair) for pair in zip(new, old)]

            def record(y: Tensor, i: Shape) -> tuple:
                return y[(time, *i)], new[0][i], _is_running(lengths, time, i)

            return [*new, *(build.update(y, (batch, hidden), record) for y in history)]

        start = [_initial(build, t, direction, (batch, hidden), x, lengths) for t in states]
        history = [build.full((steps, batch, hidden), 0, x.dtype)] * node.wants(0)
        return build.loop([*start, *history], lambda counter, _: less(counter, steps), body)

    def joined(parts: Tensors) -> Tensor:
        """The directions, side by side before the batch."""
        axis, shape = parts[0].rank - 2, parts[0].shape
        y = build.concat([build.reshape(t, (*shape[:axis], 1, *shape[axis:])) for t in parts], axis)
        return build.transpose(y, (axis + 1, *range(axis + 1), axis + 2)) if layout else y

    results = [joined(parts) for parts in zip(*map(run, range(count)))]
    return [results[-1] if node.wants(0) else None, *results[: len(states)]]


def _activations(node: Node, defaults: Sequence[str], directions: int) -> list[list[Activation]]:
    names = node.texts("activations") if node.has("activations") else [*defaults] * directions
    if len(names) not in (len(defaults) * directions, len(defaults) * 2):
        raise OccError(f"it has {len(names)} activations, but takes {len(defaults) * directions}")
    given = [iter(node.reals(f"activation_{name}", ())) for name in ("alpha", "beta")]
    limit = node.real("clip") if node.has("clip") else None
    if limit is not None and not limit >= 0:
        raise OccError(f"'clip' is {limit}")

    def activation(position: int, name: str) -> Activation:
        if name.lower() not in _ACTIVATIONS:
            raise OccError(f"the activation {name!r} is not one of ONNX's")
        function, parameters = _ACTIVATIONS[name.lower()]
        bound = partial(function, *map(next, given, parameters))
        # The third, of an LSTM, takes the cell's state rather than a gate's total.
        if limit is None or position % len(defaults) == 2:
            return bound
        return lambda x: bound(clamp(x, -limit, limit))

    flat = [activation(*pair) for pair in enumerate(names)]
    return [flat[k * len(defaults) :][: len(defaults)] for k in range(directions)]


def _projected(build: Builder, x: Tensor, w: Tensor, bias: Tensor | None, direction: int) -> Tensor:
    shape = (*x.shape[:2], w.shape[1])
    product = build.reduce(
        shape, x.shape[2:], "add", lambda i, k: x[i[0], i[1], k[0]] * w[direction, i[2], k[0]]
    )
    return build.compute(shape, lambda i: product[i] + bias[direction, i[2]]) if bias else product


def _initial(
    build: Builder,
    given: Tensor | None,
    direction: int,
    shape: Shape,
    x: Tensor,
    lengths: Tensor | None,
) -> Tensor:
    """A sequence of length 0 has no last output, and gives zeros."""
    if given is None:
        return build.full(shape, 0, x.dtype)
    return build.compute(
        shape, lambda i: select(_is_running(lengths, 0, i), given[(direction, *i)], 0)
    )


def _is_running(lengths: Tensor | None, time: Dim, i: Shape) -> Scalar:
    return less(time, cast(lengths[i[0]], I64)) if lengths else equal(0, 0)


def _until(build: Builder, lengths: Tensor, time: Dim, new: Tensor, old: Tensor) -> Tensor:
    return build.compute(new.shape, lambda i: select(_is_running(lengths, time, i), new[i], old[i]))
