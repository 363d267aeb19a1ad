"""Matrix products and convolutions, spelt as the ONNX frontend spells them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from occ.errors import OccError
from occ.frontends.onnx.ops.convolution import correlate
from occ.frontends.onnx.ops.matmul import matrix_product, widened_product
from occ.frontends.onnx.ops.windows import Window
from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.ops.shapes import dilated, flipped, padded
from occ.frontends.stablehlo.registry import lowering
from occ.ir.index import Dim, Shape, ceildiv, flatten, maximum, product, unflatten
from occ.ir.scalar import Scalar, Tensor, all_of, cast, when, within
from occ.ir.stablehlo import ConvDimensionNumbers, DotDimensionNumbers
from occ.ops.checks import equal_share


@lowering("dot", on_complex="product")
def dot(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return op.converted(matrix_product(op.build, *_factors(op, a, b)))


@dataclass(frozen=True)
class _Factor:
    tensor: Tensor
    batch: list[int]
    summed: list[int]

    @cached_property
    def own(self) -> list[int]:
        return [axis for axis in range(self.tensor.rank) if axis not in self.batch + self.summed]

    def sizes(self, axes: Sequence[int]) -> Shape:
        return tuple(self.tensor.shape[axis] for axis in axes)

    def at(self, batch: Shape, own: Shape, summed: Shape) -> Scalar:
        place = dict(zip(self.batch + self.own + self.summed, batch + own + summed, strict=True))
        return self.tensor[[place[axis] for axis in range(self.tensor.rank)]]


@lowering("dot_general", on_complex="product")
def dot_general(op: Op, x: Tensor, y: Tensor) -> Tensor:
    """`einsum` and `vmap` put the operands in either order, and transpose the result later."""
    n, (x, y) = DotDimensionNumbers(op.attribute("dot_dimension_numbers")), _factors(op, x, y)
    a = _Factor(x, n.lhs_batching_dimensions, n.lhs_contracting_dimensions)
    b = _Factor(y, n.rhs_batching_dimensions, n.rhs_contracting_dimensions)

    def suits_columns(factor: _Factor) -> tuple[bool, bool]:
        """A weight is packed once, and an operand whose last axis is its own is read along it."""
        return op.build.weight(factor.tensor) is not None, factor.tensor.rank - 1 in factor.own

    if not (a.own and b.own and suits_columns(a) > suits_columns(b)):
        return op.converted(_contracted(op, a, b))
    swapped, first, second = _contracted(op, b, a), len(a.batch), len(a.batch) + len(b.own)
    order = (*range(first), *range(second, swapped.rank), *range(first, second))
    return op.converted(op.build.transpose(swapped, order))


def _contracted(op: Op, a: _Factor, b: _Factor) -> Tensor:
    same = partial(op.build.same, what="the operands' sizes")
    batch = tuple(map(same, a.sizes(a.batch), b.sizes(b.batch)))
    depth = tuple(map(same, a.sizes(a.summed), b.sizes(b.summed)))
    first, second = len(batch), len(batch) + len(a.own)

    def term(i: Shape, k: Shape) -> Scalar:
        return widened_product(a.at(i[:first], i[first:second], k), b.at(i[:first], i[second:], k))

    return op.build.reduce(batch + a.sizes(a.own) + b.sizes(b.own), depth, "add", term)


@lowering("convolution", "dynamic_conv", on_complex="product")
def convolution(op: Op, x: Tensor, w: Tensor, given: Tensor | None = None) -> Tensor:
    """Goes by way of ONNX's order of axes. The transposes fold into subscripts."""
    build, n = op.build, ConvDimensionNumbers(op.attribute("dimension_numbers"))
    x, w = _factors(op, x, w)
    x_order = (n.input_batch_dimension, n.input_feature_dimension, *n.input_spatial_dimensions)
    w_order = (n.kernel_output_feature_dimension, n.kernel_input_feature_dimension)
    y_order = (n.output_batch_dimension, n.output_feature_dimension, *n.output_spatial_dimensions)
    x, w = build.transpose(x, x_order), build.transpose(w, (*w_order, *n.kernel_spatial_dimensions))
    w = flipped(op, w, [2 + a for a, flips in enumerate(op.integers("window_reversal")) if flips])
    x, groups = _grouped(op, x)
    equal_share(build, w.shape[0], groups, "filters")
    build.same(x.shape[1], w.shape[1] * groups, "the channels of the input and of the kernel")

    ones = (1,) * (x.rank - 2)
    pads = op.integers("padding", (0,) * 2 * len(ones)) if given is None else op.dims(given)
    strides, spread = op.integers("window_strides", ones), op.integers("lhs_dilation", ones)
    window = window_over(
        x.shape[2:], w.shape[2:], strides, spread, op.integers("rhs_dilation", ones), pads
    )
    is_fixed = all(isinstance(taps, int) for taps in window.kernel)
    if spread != ones and strides == window.dilations == ones and is_fixed:
        y = _transposed(op, x, w, window, spread, groups)
    else:
        x = padded(op, x, 0, (0, 0, *window.before), (0, 0, *window.after), (1, 1, *spread))
        y = correlate(build, x, w, window, groups)
    return op.converted(build.transpose(y, [y_order.index(axis) for axis in range(y.rank)]))


def window_over(
    sizes: Shape,
    kernel: Shape,
    strides: tuple[int, ...],
    spread: Sequence[Dim],
    dilations: tuple[int, ...],
    pads: Sequence[Dim],
) -> Window:
    """The input is spread out first. `pads` has the two ends of each axis side by side."""
    before, after = tuple(pads[::2]), tuple(pads[1::2])
    output = tuple(
        maximum((a + dilated(size, step) + b - dilated(taps, dilation)) // stride + 1, 0)
        for a, size, step, b, taps, dilation, stride in zip(
            before, sizes, spread, after, kernel, dilations, strides, strict=True
        )
    )
    return Window(kernel, strides, dilations, before, after, output)


def _factors(op: Op, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The operands in the result's type. Narrow integers stay so, to be summed as int32."""
    dtype = op.type.held
    if all(x.dtype.itemsize < 4 for x in (a, b)) and dtype.kind != "f" and dtype.itemsize <= 4:
        return a, b
    a, b = (x if x.dtype == dtype else op.build.map(lambda v: cast(v, dtype), x) for x in (a, b))
    return a, b


def _grouped(op: Op, x: Tensor) -> tuple[Tensor, int]:
    """Groups of the batch become groups of channels."""
    groups, batch_groups = op.number("feature_group_count"), op.number("batch_group_count")
    if batch_groups == 1:
        return x, groups
    if groups != 1:
        raise OccError("it has groups of both the batch and the features")
    batch, rest = equal_share(op.build, x.shape[0], batch_groups, "batch"), x.shape[2:]
    split = op.build.reshape(x, (batch_groups, batch, *x.shape[1:]))
    moved = op.build.transpose(split, (1, 0, *range(2, split.rank)))
    return op.build.reshape(moved, (batch, batch_groups * x.shape[1], *rest)), batch_groups


def _transposed(
    op: Op, x: Tensor, w: Tensor, window: Window, spread: Sequence[int], groups: int
) -> Tensor:
    """Skips the zeros between the inputs. Each phase of the output gets filters of its own.

    An output o lies at q*step - phase in the spread input, and sums x[q + j] * w[j*step + phase].
    """
    share = w.shape[0] // groups
    firsts = [ceildiv(-before, step) for before, step in zip(window.before, spread)]
    counts = tuple(
        maximum(ceildiv(size - 1 - before, step) - first + 1, 0)
        for size, before, step, first in zip(window.output, window.before, spread, firsts)
    )

    def convolved(runs: Sequence[_Phases]) -> Tensor:
        filters, taps = (groups, *(r.count for r in runs), share), tuple(r.taps for r in runs)

        def weight(i: Shape) -> Scalar:
            group, *phases, member = unflatten(i[0], filters)
            k = [j * step + r.first + at for j, step, r, at in zip(i[2:], spread, runs, phases)]
            return w[(group * share + member, i[1], *k)]

        before = tuple(-first for first in firsts)
        after = tuple(n + t - 1 - a - m for n, t, a, m in zip(counts, taps, before, x.shape[2:]))
        return correlate(
            op.build,
            padded(op, x, 0, (0, 0, *before), (0, 0, *after), (1,) * x.rank),
            op.build.compute((product(filters), w.shape[1], *taps), weight),
            Window(taps, window.strides, window.dilations, before, after, counts),
            groups,
        )

    every = itertools.product(*map(_phases_by_taps, window.kernel, spread))
    sums = {runs: convolved(runs) for runs in every}
    dtype = next((y.dtype for y in sums.values()), x.dtype)

    def interleaved(i: Shape) -> Scalar:
        places = window.source(i[2:])
        steps = list(map(ceildiv, places, spread))
        group, member = unflatten(i[1], (groups, share))
        result = cast(0, dtype)
        for runs, y in sums.items():
            phases = [q * n - at - r.first for q, n, at, r in zip(steps, spread, places, runs)]
            sizes = [r.count for r in runs]
            channel = flatten((group, *phases, member), (groups, *sizes, share))
            element = y[(i[0], channel, *(q - first for q, first in zip(steps, firsts)))]
            result = when(all_of(list(map(within, phases, sizes))), element, result)
        return result

    return op.build.compute((x.shape[0], w.shape[0], *window.output), interleaved)


@dataclass(frozen=True)
class _Phases:
    """Neighbouring phases along one axis that have the same number of taps."""

    first: Dim
    count: Dim
    taps: Dim


def _phases_by_taps(kernel: Dim, step: int) -> list[_Phases]:
    """Padding the shorter phases with taps of zero would turn an infinite input into NaNs."""
    taps, longer = kernel // step, kernel % step
    runs = _Phases(0, longer, taps + 1), _Phases(longer, step - longer, taps)
    return [run for run in runs if run.count != 0 and run.taps != 0]
