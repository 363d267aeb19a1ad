"""Matrix products and determinants."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.scalar import Tensor, cast
from occ.ir.semantics import F64
from occ.ops.arithmetic import as_float
from occ.ops.einsum import einsum
from occ.ops.matrices import determinant
from occ.ops.products import matrix_product
from occ.ops.views import matrix_transpose

operator("MatMul")(lambda node, a, b: matrix_product(node.build, a, b))
operator("Einsum")(lambda node, *inputs: einsum(node.build, node.text("equation"), *inputs))
operator("Det")(lambda node, x: determinant(node.build, x))


@operator("Gemm", since=7)
def gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    build, alpha, beta = node.build, node.real("alpha"), node.real("beta")
    if b.rank != 2 or (a.rank != 2 and node.version < 29):
        raise OccError(f"its inputs must be matrices, but have ranks {a.rank} and {b.rank}")
    a = matrix_transpose(build, a) if node.flag("transA") else a
    b = build.transpose(b, (1, 0)) if node.flag("transB") else b
    product = matrix_product(build, a, b)
    if c is None or beta == 0:
        return product if alpha == 1 else build.map(lambda x: as_float(x) * alpha, product)
    dtype = a.dtype if a.dtype.kind == "f" or alpha == beta == 1 else F64
    return build.map(
        lambda x, c: cast(x, dtype) * alpha + cast(c, dtype) * beta,
        product,
        build.broadcast_to(c, product.shape),
    )


@operator("GroupedMatMul")
def grouped_matmul(
    node: Node, x: Tensor, w: Tensor, chosen: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Reads the chosen weights in place, where ONNX's function would copy them for each token."""
    build = node.build
    if (ranks := (x.rank, w.rank, chosen.rank, bias.rank if bias else 2)) != (2, 3, 2, 2):
        raise OccError(f"its inputs must have ranks 2, 3, 2 and 2, not {list(ranks)}")
    w = build.transpose(w, (0, 2, 1)) if node.flag("transB") else w
    rows = build.same(x.shape[0], chosen.shape[0], "the numbers of rows")
    depth = build.same(x.shape[1], w.shape[1], "the inner dimensions")
    group, shape = build.check_indices(chosen, w.shape[0]), (rows, chosen.shape[1], w.shape[2])
    product = build.reduce(
        shape, (depth,), "add", lambda i, k: x[i[0], k[0]] * w[group(chosen[i[:2]]), k[0], i[2]]
    )
    if bias is None:
        return product
    biases = build.broadcast_to(bias, (w.shape[0], w.shape[2]))
    return build.compute(shape, lambda i: product[i] + biases[group(chosen[i[:2]]), i[2]])
