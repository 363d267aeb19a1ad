"""Det, by Gaussian elimination with partial pivoting, in float64."""

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.reductions import extreme_position
from occ.frontends.onnx.registry import operator
from occ.ir.index import Shape, maximum, product
from occ.ir.scalar import Scalar, Tensor, cast, equal, less, select
from occ.ir.semantics import F64
from occ.ops.builder import Builder
from occ.ops.checks import require_rank


@operator("Det")
def determinant(node: Node, x: Tensor) -> Tensor:
    build = node.build
    require_rank(x, 2)
    size, batch = (
        build.same(x.shape[-2], x.shape[-1], "the rows and columns"),
        product(x.shape[:-2]),
    )
    if size == 0:
        return build.full(x.shape[:-2], 1, F64)
    matrices = build.map(lambda x: cast(x, F64), build.reshape(x, (batch, size, size)))
    _, result = build.loop(
        [matrices, build.full((batch,), 1, F64)],
        lambda done, _: less(done, size),
        lambda _, carried: _eliminate(build, *carried),
    )
    return build.reshape(result, x.shape[:-2])


def _eliminate(build: Builder, a: Tensor, so_far: Tensor) -> tuple[Tensor, Tensor]:
    """Clears the first column. Gives the smaller matrices left, and the product of the pivots."""
    batch, size, _ = a.shape
    magnitudes = build.compute((batch, size), lambda i: abs(a[(*i, 0)]))
    best = extreme_position(build, magnitudes, 1, "max")
    pivots = build.compute((batch,), lambda i: a[i[0], best[i[0], 0], 0])

    def element(i: Shape) -> Scalar:
        b, row, column = i[0], i[1] + 1, i[2] + 1
        swapped = select(equal(best[b, 0], row), 0, row)
        factor = a[b, swapped, 0] / select(equal(pivots[b], 0), 1, pivots[b])
        return a[b, swapped, column] - factor * a[b, best[b, 0], column]

    def multiplied(i: Shape) -> Scalar:
        return so_far[i] * select(equal(best[i[0], 0], 0), pivots[i], -pivots[i])

    rest = maximum(size - 1, 0)
    return build.compute((batch, rest, rest), element), build.compute((batch,), multiplied)
