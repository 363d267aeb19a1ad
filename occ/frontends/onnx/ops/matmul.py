"""Matrix products."""

from occ.errors import OccError
from occ.frontends.onnx.builder import Builder, broadcast_subscripts
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Shape
from occ.ir.scalar import Scalar, Tensor, cast
from occ.ir.semantics import F64, I32


def widened_product(a: Scalar, b: Scalar) -> Scalar:
    """A term of a contraction. Narrow integers are summed as int32."""
    return a * b if a.dtype.itemsize >= 4 else cast(a, I32) * cast(b, I32)


def matrix_product(build: Builder, a: Tensor, b: Tensor) -> Tensor:
    """As `numpy.matmul`."""
    if not (a.rank and b.rank):
        raise OccError("a scalar has no matrix product")
    depth = build.same(a.shape[-1], b.shape[-2:][0], "the inner dimensions")
    batch = build.broadcast(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-2:-1], b.shape[-2:][1:]

    def term(i: Shape, k: Shape) -> Scalar:
        left, right = (broadcast_subscripts(x.shape[:-2], i[: len(batch)], batch) for x in (a, b))
        row, column = i[len(batch) :][: len(rows)], i[len(batch) + len(rows) :]
        return widened_product(a[(*left, *row, *k)], b[(*right, *k, *column)])

    return build.reduce((*batch, *rows, *columns), (depth,), "add", term)


@operator("MatMul")
def matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return matrix_product(node.build, a, b)


@operator("Gemm", since=7)
def gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    build, alpha, beta = node.build, node.real("alpha"), node.real("beta")
    if a.rank != 2 or b.rank != 2:
        raise OccError(f"its inputs must be matrices, but have ranks {a.rank} and {b.rank}")
    a = build.transpose(a, (1, 0)) if node.flag("transA") else a
    b = build.transpose(b, (1, 0)) if node.flag("transB") else b
    product = matrix_product(build, a, b)
    if c is None or beta == 0:
        return product if alpha == 1 else build.map(lambda x: _scaled(x, alpha), product)
    dtype = a.dtype if a.dtype.kind == "f" or alpha == beta == 1 else F64
    return build.map(
        lambda x, c: cast(x, dtype) * alpha + cast(c, dtype) * beta,
        product,
        build.broadcast_to(c, product.shape),
    )


def _scaled(x: Scalar, factor: float) -> Scalar:
    return (x if x.dtype.kind == "f" else cast(x, F64)) * factor
