"""Recurrent layers, as loops rather than unrolled, so that the sequence's length may vary."""

from typing import Any

from occ.errors import OccError
from occ.frontends.pytorch.call import TRAINING_HINT, Call
from occ.frontends.pytorch.ops.views import slice_
from occ.frontends.pytorch.registry import aten
from occ.ir.scalar import Tensor
from occ.ops.activations import relu
from occ.ops.recurrent import gru_cell, lstm_cell, recurrent_layer, rnn_cell
from occ.ops.views import split_along, stacked

# Each layer's cell, and where PyTorch keeps each of that cell's gates.
_CELLS = {
    "lstm.input": (lstm_cell(), (0, 3, 1, 2)),
    "gru.input": (gru_cell(resets_product=True), (1, 0, 2)),
    "rnn_tanh.input": (rnn_cell(), (0,)),
    "rnn_relu.input": (rnn_cell(relu), (0,)),
}


@aten(*_CELLS)
def recurrent(call: Call, x: Tensor, initial: Any, weights: list[Tensor], *options: Any) -> list:
    has_biases, layers, dropout, is_training, is_bidirectional, is_batch_first = options
    if dropout and is_training and layers > 1:
        raise OccError("dropout is random in training mode", TRAINING_HINT)
    build, (cell, order) = call.build, _CELLS[call.name]
    directions, each = 1 + is_bidirectional, 2 + 2 * has_biases
    if len(weights) != layers * directions * each:
        raise OccError("an LSTM with projections is not supported here")
    states = initial if isinstance(initial, list) else [initial]

    def reordered(w: Tensor) -> Tensor:
        gates = split_along(build, w, 0, [w.shape[0] // len(order)] * len(order))
        return build.concat([gates[k] for k in order], 0)

    backwards = [False, True][:directions]
    x, finals = build.transpose(x, (1, 0, 2)) if is_batch_first else x, []
    for layer in range(layers):
        own = list(map(reordered, weights[layer * directions * each :][: directions * each]))
        w, r, *biases = (stacked(build, own[k::each], 0) for k in range(each))
        first = [
            slice_(call, s, 0, layer * directions, (layer + 1) * directions, 1) for s in states
        ]
        bias = build.concat(biases, 1) if biases else None
        *last, y = recurrent_layer(build, cell, x, w, r, bias, first, backwards=backwards)
        steps, _, batch, hidden = y.shape
        x = build.reshape(build.transpose(y, (0, 2, 1, 3)), (steps, batch, directions * hidden))
        finals.append(last)
    y = build.transpose(x, (1, 0, 2)) if is_batch_first else x
    return [y, *(build.concat(parts, 0) for parts in zip(*finals))]
