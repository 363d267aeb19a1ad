"""Sums of products, on which matrix products and convolutions are built."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from occ.errors import OccError
from occ.ir.graph import Compute
from occ.ir.index import Shape, loop_vars, product
from occ.ir.scalar import Const, Load, Scalar, Tensor, cast, const
from occ.ir.semantics import I32
from occ.ops.builder import Builder, broadcast_load, broadcast_subscripts

# The zero point of each operand, if it has one. It broadcasts to its operand, and must not vary
# along the sum.
Zeros = tuple[Tensor | None, Tensor | None]


def widened_product(a: Scalar, b: Scalar) -> Scalar:
    """A term of a contraction. Narrow integers are summed as int32."""
    return a * b if a.dtype.itemsize >= 4 else cast(a, I32) * cast(b, I32)


def matrix_product(
    build: Builder, a: Tensor, b: Tensor, zeros: Zeros = (None, None), may_round: bool = False
) -> Tensor:
    """As `numpy.matmul`. If it `may_round`, `a` may be taken to int8, a block at a time."""
    if not (a.rank and b.rank):
        raise OccError("a scalar has no matrix product")
    depth = build.same(a.shape[-1], b.shape[-2:][0], "the inner dimensions")
    batch = build.broadcast(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-2:][1:]

    def factors(i: Shape, k: Shape) -> tuple[Load, Load]:
        left, right = (broadcast_subscripts(x.shape[:-2], i[: len(batch)], batch) for x in (a, b))
        row, column = i[len(batch) :][: len(rows)], i[len(batch) + len(rows) :]
        return a[(*left, *row, *k)], b[(*right, *k, *column)]

    return sum_of_products(build, (*batch, *rows, *columns), (depth,), factors, zeros, may_round)


def sum_of_products(
    build: Builder,
    shape: Shape,
    extents: Shape,
    factors: Callable[[Shape, Shape], tuple[Load, Load]],
    zeros: Zeros,
    may_round: bool = False,
) -> Tensor:
    """Each element is the sum over `extents` of two factors' product, each less its zero point."""
    a, b = factors(loop_vars(shape), loop_vars(extents, len(shape)))
    p, q = (_zero_of(build, factor, zero) for factor, zero in zip((a, b), zeros))
    if p is q is const(0, I32):
        return build.reduce(shape, extents, "add", lambda *_: widened_product(a, b), may_round)
    whole = Compute(
        Tensor(I32, shape), widened_product(a, b), extents, "add", sources=build.sources
    )
    sums, value = centred_product(whole, (a, b), (p, q))
    for node in sums:
        build.add(node)
    return build.compute(shape, lambda _: value)


def centred_product(
    node: Compute, factors: Sequence[Scalar], zeros: Sequence[Scalar]
) -> tuple[list[Compute], Scalar]:
    """sum((a - p)(b - q)) over the node's loops, as nodes that multiply only `a` and `b`.

    Those are what dot-product instructions take. It is sum(ab) - p sum(b) - q (sum(a) - n p), in
    int32.
    """
    (a, b), (p, q) = (cast(factor, I32) for factor in factors), zeros
    nodes = [replace(node, result=Tensor(I32, node.result.shape), body=a * b)]
    value: Scalar = nodes[0].result[node.axes]

    def summed(factor: Scalar) -> Scalar:
        shape = [n if axis in factor.leaves else 1 for axis, n in zip(node.axes, node.result.shape)]
        nodes.insert(0, replace(node, result=Tensor(I32, tuple(shape)), body=factor))
        return nodes[0].result[node.axes]

    if isinstance(p, Const) and p.value:
        value -= summed(b * p)  # which is folded whole, if `b` is a weight
    elif p is not const(0, I32):
        value -= p * summed(b)
    if q is not const(0, I32):
        value -= q * (summed(a) - p * product(node.reduction))
    return nodes, value


def _zero_of(build: Builder, factor: Load, zero: Tensor | None) -> Scalar:
    if zero is None or build.is_zero(zero):
        return const(0, I32)
    return cast(broadcast_load(zero, factor.indices, factor.tensor.shape), I32)
