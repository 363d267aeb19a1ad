"""The loops of a reduction, which keep a long floating-point sum from drifting.

A plain sum loses more of each term as its total grows. So a long one is taken in blocks. Each
block's sum is added to the total, and what that addition rounds away starts the next block, as in
Kahan's summation. The error is then that of one block, however many there are.
"""

import math
from collections.abc import Callable, Sequence

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.ir import arith, index
from occ.ir.index import Dim, Var
from occ.ir.mlir import Value
from occ.ir.patterns import extents
from occ.ir.scalar import Scalar, is_op
from occ.ir.semantics import BOOL
from occ.schedule.nest import Reduction

Bindings = tuple[tuple[Dim, Dim], ...]

BLOCK = 64  # terms for each accumulator


def fold(code: Code, combiner: str, total: Value, term: Scalar, lanes: Lanes | None) -> Value:
    if combiner == "add" and is_op(term, "mul"):
        a, b = (payload.emit(code, factor, lanes) for factor in term.args)
        return payload.multiply_add(code, term.dtype, a, b, total)
    return payload.combine(code, combiner, term.dtype, total, payload.emit(code, term, lanes))


def sweep(
    code: Code,
    reduction: Reduction,
    axes: Sequence[Var],
    sums: list[Value],
    step: Callable[[Bindings, list[Value]], list[Value]],
    terms: Dim = 1,
    block: int = BLOCK,
) -> list[Value]:
    """As `reduce_over`, for a nest of loops."""

    def nested(rest: Sequence[Var], outer: Bindings, sums: list[Value]) -> list[Value]:
        if not rest:
            return step(outer, sums)

        def body(position: Dim, sums: list[Value]) -> list[Value]:
            return nested(rest[1:], (*outer, (rest[0], position)), sums)

        inner = terms * index.product(extents(rest[1:]))
        return reduce_over(code, reduction, rest[0].extent, sums, body, inner, block)

    return nested(axes, (), sums)


def reduce_over(
    code: Code,
    reduction: Reduction,
    extent: Dim,
    sums: Sequence[Value],
    step: Callable[[Dim, list[Value]], list[Value]],
    terms: Dim = 1,
    block: int = BLOCK,
) -> list[Value]:
    """Loops over `sums = step(position, sums)`, which adds so many `terms` to each of them."""
    dtype = reduction.term.dtype
    is_exact = reduction.combiner != "add" or dtype.kind != "f"
    if is_exact or extent == 1 or index.bounds(extent * terms)[1] <= 2 * block:
        with code.loop(extent, sums, "k") as loop:
            loop.values = step(loop.index, loop.values)
        return loop.values

    length = max(block // terms, 1) if isinstance(terms, int) else 1
    if isinstance(extent, int):
        length = math.ceil(extent / math.ceil(extent / length))  # even blocks
    zeros = [code.constant(0, dtype, arith.lanes_of(total)) for total in sums]
    with code.loop(index.ceildiv(extent, length), [*sums, *zeros], "block") as blocks:
        totals, rests = blocks.values[: len(sums)], blocks.values[len(sums) :]
        start = blocks.index * length
        size = code.let(index.minimum(length, extent - start), length + 1)
        with code.loop(size, rests, "k") as loop:
            loop.values = step(code.let(start + loop.index, extent), loop.values)
        pairs = [_added(code, reduction, *pair) for pair in zip(totals, loop.values)]
        blocks.values = [total for total, _ in pairs] + [rest for _, rest in pairs]
    return blocks.values[: len(sums)]


def _added(code: Code, reduction: Reduction, total: Value, part: Value) -> tuple[Value, Value]:
    """The rounded sum, and what it lacks. An infinite sum lacks nothing."""
    dtype, lanes = reduction.term.dtype, arith.lanes_of(total)

    def apply(op: str, *args: Value) -> Value:
        return arith.operation(op, dtype, dtype, args)

    new = apply("add", total, part)
    rest = apply("sub", part, apply("sub", new, total))
    infinity = code.constant(math.inf, dtype, lanes)
    is_finite = arith.operation("lt", dtype, BOOL, [apply("abs", rest), infinity])
    return new, apply("select", is_finite, rest, code.constant(0, dtype, lanes))
