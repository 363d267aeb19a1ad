"""Recurrent layers: one product over all the steps' inputs, then a loop for each direction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from occ.ir.graph_builder import Tensors
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, cast, equal, less, select
from occ.ir.semantics import I64
from occ.ops.activations import sigmoid, tanh
from occ.ops.builder import Builder
from occ.ops.checks import check_lengths, require_shape
from occ.ops.views import stacked

Activation = Callable[[Scalar], Scalar]


@dataclass(frozen=True)
class _Step:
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


@dataclass(frozen=True)
class Cell:
    """`advance(step, *states)` gives the next states, the first of which is the step's output."""

    gates: int
    activations: Sequence[Activation]  # those that it has by default
    advance: Callable[..., Tensors]


def rnn_cell(activation: Activation = tanh) -> Cell:
    def advance(step: _Step, h: Tensor) -> Tensors:
        (f,), fed_back = step.activations, step.recur(h, range(1))
        return [step.build.compute(h.shape, lambda i: f(step.input(0, i) + fed_back(0, i)))]

    return Cell(1, [activation], advance)


def gru_cell(*, resets_product: bool) -> Cell:
    """The gates are update, reset and new. The reset scales the state, or else its product."""

    def advance(step: _Step, h: Tensor) -> Tensors:
        (f, g), fed_back = step.activations, step.recur(h, range(3 if resets_product else 2))

        def gate(number: int, i: Shape) -> Scalar:
            return f(step.input(number, i) + fed_back(number, i))

        if not resets_product:
            reset = step.recur(
                step.build.compute(h.shape, lambda i: gate(1, i) * h[i]), range(2, 3)
            )

        def element(i: Shape) -> Scalar:
            memory = gate(1, i) * fed_back(2, i) if resets_product else reset(2, i)
            return (1 - gate(0, i)) * g(step.input(2, i) + memory) + gate(0, i) * h[i]

        return [step.build.compute(h.shape, element)]

    return Cell(3, [sigmoid, tanh], advance)


def lstm_cell(*, is_coupled: bool = False, peepholes: Tensor | None = None) -> Cell:
    """The gates are input, output, forget and cell. If coupled, forget is 1 less input."""

    def advance(step: _Step, h: Tensor, c: Tensor) -> Tensors:
        (f, g, squash), fed_back = step.activations, step.recur(h, range(4))

        def gate(number: int, i: Shape, seen: Tensor) -> Scalar:
            total = step.input(number, i) + fed_back(number, i)
            if peepholes is None:
                return f(total)
            return f(total + peepholes[step.direction, number * step.hidden + i[1]] * seen[i])

        def remembered(i: Shape) -> Scalar:
            kept = 1 - gate(0, i, c) if is_coupled else gate(2, i, c)
            return kept * c[i] + gate(0, i, c) * g(step.input(3, i) + fed_back(3, i))

        new_c = step.build.compute(c.shape, remembered)
        return [step.build.compute(h.shape, lambda i: gate(1, i, new_c) * squash(new_c[i])), new_c]

    return Cell(4, [sigmoid, tanh, tanh], advance)


def recurrent_layer(
    build: Builder,
    cell: Cell,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    states: Sequence[Tensor | None],
    *,
    backwards: Sequence[bool],
    activations: Sequence[Sequence[Activation]] = (),
    lengths: Tensor | None = None,
    keeps_history: bool = True,
) -> list[Tensor]:
    """The last states, and then the outputs as (time, direction, batch, hidden) if they are kept.

    `x` is (time, batch, feature). The first axis of the weights, the bias and the states is the
    direction, as in `backwards` and `activations`. The bias is that of `w` and then that of `r`.
    """
    require_shape(build, r, (None,) * 3, "the recurrent weights")
    (steps, batch, _), count, hidden = x.shape, len(backwards), r.shape[2]
    require_shape(build, r, (count, cell.gates * hidden, None), "the recurrent weights")
    require_shape(build, w, (count, cell.gates * hidden, x.shape[2]), "the input weights")
    if bias:
        require_shape(build, bias, (count, 2 * cell.gates * hidden), "the bias")
    if lengths:
        check_lengths(build, lengths, batch, steps, "the sequence lengths")
    for state in filter(None, states):
        require_shape(build, state, (count, batch, hidden), "an initial state")

    def run(direction: int) -> Tensors:
        inputs = _projected(build, x, w, bias, direction)
        own = activations[direction] if activations else cell.activations

        def body(counter: Dim, carried: Tensors) -> Tensors:
            time = steps - 1 - counter if backwards[direction] else counter
            old, history = carried[: len(states)], carried[len(states) :]
            new = cell.advance(_Step(build, direction, time, own, inputs, r, bias), *old)
            if lengths:
                new = [_until(build, lengths, time, *pair) for pair in zip(new, old)]

            def record(y: Tensor, i: Shape) -> tuple:
                return y[(time, *i)], new[0][i], _is_running(lengths, time, i)

            return [*new, *(build.update(y, (batch, hidden), record) for y in history)]

        start = [_initial(build, t, direction, (batch, hidden), x, lengths) for t in states]
        history = [build.full((steps, batch, hidden), 0, x.dtype)] * keeps_history
        return build.loop([*start, *history], lambda counter, _: less(counter, steps), body)

    return [stacked(build, parts, parts[0].rank - 2) for parts in zip(*map(run, range(count)))]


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
