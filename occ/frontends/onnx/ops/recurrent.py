"""RNN, GRU and LSTM."""

from collections.abc import Callable, Sequence

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.scalar import Scalar, Tensor, select
from occ.ops.activations import (
    clamp,
    elu,
    hard_sigmoid,
    leaky_relu,
    relu,
    sigmoid,
    softplus,
    softsign,
    tanh,
)
from occ.ops.checks import require_shape
from occ.ops.recurrent import Activation, gru_cell, lstm_cell, recurrent_layer, rnn_cell

# Each function, with the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Scalar], tuple[float, ...]]] = {
    "relu": (relu, ()),
    "tanh": (tanh, ()),
    "sigmoid": (sigmoid, ()),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1, 0)),
    "leakyrelu": (leaky_relu, (0.01,)),
    "thresholdedrelu": (lambda x, alpha: select(x >= alpha, x, 0), (1,)),
    "scaledtanh": (lambda x, alpha, beta: alpha * tanh(beta * x), (1, 1)),
    "hardsigmoid": (hard_sigmoid, (0.2, 0.5)),
    "elu": (elu, (1,)),
    "softsign": (softsign, ()),
    "softplus": (softplus, ()),
}


@operator("RNN", "GRU", "LSTM", since=7)
def recurrent(
    node: Node, x: Tensor, w: Tensor, r: Tensor, *rest: Tensor | None
) -> list[Tensor | None]:
    build, (bias, lengths, h, c, peepholes) = node.build, (*rest, *[None] * 5)[:5]
    mode = node.choice("direction", "forward", "reverse", "bidirectional")
    backwards = [False, True] if mode == "bidirectional" else [mode == "reverse"]
    if (layout := node.integer("layout", 0)) not in (0, 1):
        raise OccError(f"'layout' is {layout}, not 0 or 1")
    require_shape(build, r, (None,) * 3, "R")
    if node.has("hidden_size"):
        build.same(node.integer("hidden_size"), r.shape[2], "'hidden_size' and the last axis of R")
    if peepholes:
        require_shape(build, peepholes, (r.shape[0], 3 * r.shape[2]), "P")
    cell, initial = rnn_cell(), [h]
    if node.op_type == "GRU":
        cell = gru_cell(resets_product=node.flag("linear_before_reset"))
    elif node.op_type == "LSTM":
        cell, initial = lstm_cell(is_coupled=node.flag("input_forget"), peepholes=peepholes), [h, c]

    def time_first(t: Tensor, what: str) -> Tensor:
        require_shape(build, t, (None,) * 3, what)
        return build.transpose(t, (1, 0, 2)) if layout else t

    def batch_first(y: Tensor) -> Tensor:
        return build.transpose(y, (y.rank - 2, *range(y.rank - 2), y.rank - 1)) if layout else y

    x, states = time_first(x, "X"), [t and time_first(t, "an initial state") for t in initial]
    found = recurrent_layer(
        build,
        cell,
        *(x, w, r, bias, states),
        backwards=backwards,
        activations=_activations(node, cell.activations, len(backwards)),
        lengths=lengths,
        keeps_history=node.wants(0),
    )
    results = list(map(batch_first, found))
    return [results[-1] if node.wants(0) else None, *results[: len(states)]]


def _activations(
    node: Node, defaults: Sequence[Activation], directions: int
) -> list[list[Activation]]:
    usual = [function.__name__ for function in defaults] * directions
    names = node.texts("activations") if node.has("activations") else usual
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
        values = list(map(next, given, parameters))
        # The third, of an LSTM, takes the cell's state rather than a gate's total.
        if limit is None or position % len(defaults) == 2:
            return lambda x: function(x, *values)
        return lambda x: function(clamp(x, -limit, limit), *values)

    flat = [activation(*pair) for pair in enumerate(names)]
    return [flat[k * len(defaults) :][: len(defaults)] for k in range(directions)]
