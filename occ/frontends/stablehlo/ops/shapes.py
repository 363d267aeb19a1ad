"""Operations that move elements without looking at them."""

from collections.abc import Sequence

from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.registry import lowering
from occ.ir.index import Dim, ceildiv, maximum, minimum, product
from occ.ir.scalar import Operand, Tensor, equal, less, within
from occ.ops.padding import dilated, shifted
from occ.ops.views import flipped


@lowering("broadcast_in_dim", "dynamic_broadcast_in_dim", on_complex="parts")
def broadcast_in_dim(op: Op, x: Tensor, sizes: Tensor | None = None) -> Tensor:
    shape = op.declared_shape if sizes is None else op.shape(op.dims(sizes))
    axes = op.integers("broadcast_dimensions")
    for have, axis in zip(x.shape, axes):
        fits = equal(have, shape[axis]) | equal(have, 1)
        op.build.check(fits, "a dimension of {} does not broadcast to {}", have, shape[axis])
    if not x.rank or x in op.context.uniform:
        return op.context.fill(shape, op.context.element(x, ()))

    def subscript(i: Dim, have: Dim, want: Dim) -> Dim:
        return i if have == want else i * minimum(have - 1, 1)

    return op.build.compute(
        shape, lambda i: x[[subscript(i[a], have, shape[a]) for have, a in zip(x.shape, axes)]]
    )


@lowering("broadcast", on_complex="parts")
def broadcast(op: Op, x: Tensor) -> Tensor:
    return op.build.broadcast_to(x, (*op.integers("broadcast_sizes"), *x.shape))


@lowering("reshape", "dynamic_reshape", on_complex="parts")
def reshape(op: Op, x: Tensor, sizes: Tensor | None = None) -> Tensor:
    shape = op.declared_shape if sizes is None else op.shape(op.dims(sizes))
    op.build.same(x.size, product(shape), "the numbers of elements")
    return op.build.reshape(x, shape)


@lowering("transpose", on_complex="parts")
def transpose(op: Op, x: Tensor) -> Tensor:
    return op.build.transpose(x, op.integers("permutation"))


@lowering("reverse", on_complex="parts")
def reverse(op: Op, x: Tensor) -> Tensor:
    return flipped(op.build, x, op.integers("dimensions"))


@lowering("concatenate", on_complex="parts")
def concatenate(op: Op, *pieces: Tensor) -> Tensor:
    return op.build.concat(pieces, op.number("dimension"))


@lowering("slice", "real_dynamic_slice", on_complex="parts")
def slice_(op: Op, x: Tensor, *given: Tensor) -> Tensor:
    named = map(op.integers, ("start_indices", "limit_indices", "strides"))
    starts, limits, strides = map(op.dims, given) if given else named
    for start, limit, stride, size in zip(starts, limits, strides, x.shape):
        op.build.check(within(start, limit + 1), "a slice runs from {} to {}", start, limit)
        op.build.check(less(0, stride), "a slice has a stride of {}", stride)
        op.require_at_most(limit, size, "the end of a slice")
    steps = [maximum(stride, 1) for stride in strides]
    shape = [ceildiv(limit - start, step) for start, limit, step in zip(starts, limits, steps)]
    return op.build.compute(shape, lambda i: x[[a + k * s for a, k, s in zip(starts, i, steps)]])


@lowering("pad", "dynamic_pad", on_complex="parts")
def pad(op: Op, x: Tensor, value: Tensor, *given: Tensor) -> Tensor:
    named = map(op.integers, ("edge_padding_low", "edge_padding_high", "interior_padding"))
    before, after, gaps = map(op.dims, given) if given else named
    steps = [op.build.size(gap, "the interior padding") + 1 for gap in gaps]
    return spread_out(op, x, op.item(value), before, after, steps)


def spread_out(
    op: Op,
    x: Tensor,
    value: Operand,
    before: Sequence[Dim],
    after: Sequence[Dim],
    steps: Sequence[Dim],
) -> Tensor:
    """`x` spread out by `steps`, with `value` in the gaps and margins. A negative margin crops."""
    shape = [a + dilated(n, step) + b for a, n, step, b in zip(before, x.shape, steps, after)]
    return shifted(op.build, x, before, op.shape(shape), value, steps)
