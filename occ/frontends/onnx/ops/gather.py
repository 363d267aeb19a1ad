"""Operators that read at positions given by data."""

from occ.frontends.onnx.builder import replaced
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Shape
from occ.ir.scalar import Scalar, Tensor


@operator("Gather")
def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    build, axis = node.build, node.axis(x.rank)
    subscript = build.check_indices(indices, x.shape[axis])
    end = axis + indices.rank

    def element(i: Shape) -> Scalar:
        return x[(*i[:axis], subscript(build.known(indices[i[axis:end]])), *i[end:])]

    return build.compute(replaced(x.shape, axis, *indices.shape), element)
