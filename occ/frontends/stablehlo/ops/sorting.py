"""Sorting under any comparator, and top_k."""

from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.ops.elementwise import total_order_key
from occ.frontends.stablehlo.registry import lowering
from occ.ir.scalar import Scalar, Tensor
from occ.ir.semantics import I32
from occ.ops.sorting import sort_key, sorted_by, top_k


@lowering("sort")
def sort(op: Op, *xs: Tensor) -> list[Tensor]:
    shape, comparator = op.context.common_shape(*xs), op.scalar_function()
    axis = op.number("dimension", -1) % len(shape)
    return sorted_by(op.build, xs, lambda *pairs: comparator(*pairs)[0], axis=axis)


@lowering("top_k", "topk", "dynamic_top_k")
def largest(op: Op, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    def key(x: Scalar) -> Scalar:
        return sort_key(total_order_key(x))

    count = op.number("k") if given is None else op.dims(given)[0]
    values, order = top_k(op.build, x, count, axis=x.rank - 1, largest=True, key=key)
    return [values, op.build.converted(order, I32)]
