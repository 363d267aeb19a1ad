"""Matrix products, convolutions and factorisations."""

from collections.abc import Sequence
from functools import partial

from occ.errors import OccError
from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.ops.shapes import spread_out
from occ.frontends.stablehlo.registry import lowering
from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import Tensor
from occ.ir.stablehlo import ConvDimensionNumbers, DotDimensionNumbers
from occ.ops.builder import Builder
from occ.ops.checks import equal_share
from occ.ops.convolution import check_groups, correlate
from occ.ops.einsum import Label, Labelled, contract
from occ.ops.matrices import cholesky, solve_triangular
from occ.ops.padding import dilated
from occ.ops.products import matrix_product
from occ.ops.transposed_convolution import convolve_transposed
from occ.ops.views import flipped, matrix_transpose
from occ.ops.windows import Window


@lowering("dot", on_complex="product")
def dot(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return op.converted(matrix_product(op.build, *_factors(op, a, b)))


@lowering("dot_general", on_complex="product")
def dot_general(op: Op, x: Tensor, y: Tensor) -> Tensor:
    """`einsum` and `vmap` put the operands in either order, and transpose the result later."""
    n, (x, y) = DotDimensionNumbers(op.attribute("dot_dimension_numbers")), _factors(op, x, y)
    left, right = ([f"{side}{k}" for k in range(z.rank)] for side, z in (("x", x), ("y", y)))
    sizes: dict[Label, Dim] = dict(zip(left + right, x.shape + y.shape))
    paired = n.lhs_batching_dimensions + n.lhs_contracting_dimensions
    for a, b in zip(paired, n.rhs_batching_dimensions + n.rhs_contracting_dimensions):
        right[b] = left[a]
        sizes[left[a]] = op.build.same(x.shape[a], y.shape[b], "the operands' sizes")
    batch = [left[axis] for axis in n.lhs_batching_dimensions]
    rows, columns = [k for k in left if k not in right], [k for k in right if k not in left]

    # A weight is packed once, and an operand whose last axis is its own is read along it.
    suits_columns = [
        (op.build.weight(z) is not None, own[-1:] == labels[-1:])
        for z, own, labels in ((x, rows, left), (y, columns, right))
    ]
    operands = [Labelled(x, tuple(left)), Labelled(y, tuple(right))]
    if not (rows and columns and suits_columns[0] > suits_columns[1]):
        return op.converted(contract(op.build, operands, (*batch, *rows, *columns), sizes).tensor)
    swapped = contract(op.build, operands[::-1], (*batch, *columns, *rows), sizes)
    order = list(map(swapped.labels.index, batch + rows + columns))
    return op.converted(op.build.transpose(swapped.tensor, order))


@lowering("cholesky")
def factorise(op: Op, a: Tensor) -> Tensor:
    return op.converted(cholesky(op.build, a, lower=op.number("lower", False)))


@lowering("triangular_solve")
def triangular_solve(op: Op, a: Tensor, b: Tensor) -> Tensor:
    """x a = b is solved as its transpose."""
    is_left, transposed = op.number("left_side"), partial(matrix_transpose, op.build)
    flips = (op.choice("transpose_a") != "NO_TRANSPOSE") == is_left
    a, b = transposed(a) if flips else a, b if is_left else transposed(b)
    lower, is_unit = op.number("lower") != flips, op.number("unit_diagonal")
    x = solve_triangular(op.build, a, b, lower=lower, unit_diagonal=is_unit)
    return op.converted(x if is_left else transposed(x))


@lowering("convolution", "dynamic_conv", on_complex="product")
def convolution(op: Op, x: Tensor, w: Tensor, given: Tensor | None = None) -> Tensor:
    """Goes by way of channels first. The transposes fold into subscripts."""
    build, n = op.build, ConvDimensionNumbers(op.attribute("dimension_numbers"))
    x, w = _factors(op, x, w)
    x_order = (n.input_batch_dimension, n.input_feature_dimension, *n.input_spatial_dimensions)
    w_order = (n.kernel_output_feature_dimension, n.kernel_input_feature_dimension)
    y_order = (n.output_batch_dimension, n.output_feature_dimension, *n.output_spatial_dimensions)
    x, w = build.transpose(x, x_order), build.transpose(w, (*w_order, *n.kernel_spatial_dimensions))
    w = flipped(
        build, w, [2 + a for a, flips in enumerate(op.integers("window_reversal")) if flips]
    )
    x, groups = _grouped(op, x)
    check_groups(build, x, w, groups)

    ones = (1,) * (x.rank - 2)
    pads = op.integers("padding", (0,) * 2 * len(ones)) if given is None else op.dims(given)
    strides, spread = op.integers("window_strides", ones), op.integers("lhs_dilation", ones)
    window = window_over(
        x.shape[2:], w.shape[2:], strides, spread, op.integers("rhs_dilation", ones), pads
    )
    is_fixed = all(isinstance(size, int) and size > 0 for size in w.shape[1:])
    if spread != ones and strides == window.dilations == ones and is_fixed:
        y = _transposed(build, x, w, window, spread, groups)
    else:
        x = spread_out(op, x, 0, (0, 0, *window.before), (0, 0, *window.after), (1, 1, *spread))
        y = correlate(build, x, w, window, groups=groups)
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
    return op.build.converted(a, dtype), op.build.converted(b, dtype)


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
    build: Builder, x: Tensor, w: Tensor, window: Window, spread: Sequence[int], groups: int
) -> Tensor:
    """A convolution of a spread input, as a transposed one that skips the zeros."""
    share, depth, kernel = w.shape[0] // groups, w.shape[1], window.kernel
    w = flipped(build, w, range(2, w.rank))
    by_channel = build.compute(
        (groups * depth, share, *kernel),
        lambda i: w[(i[0] // depth * share + i[1], i[0] % depth, *i[2:])],
    )
    return convolve_transposed(
        build,
        x,
        by_channel,
        strides=spread,
        dilations=window.dilations,
        before=[taps - 1 - pad for taps, pad in zip(kernel, window.before)],
        output=window.output,
        groups=groups,
        may_pad=True,
    )
