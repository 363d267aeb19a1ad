"""ONNX Runtime's rotary embedding."""

from occ.frontends.onnx.extensions import MICROSOFT
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.attention import merged_heads
from occ.frontends.onnx.ops.fused import check_rows
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select, when
from occ.ir.semantics import I64
from occ.ops.builder import Builder
from occ.ops.checks import equal_share, require_shape


@operator("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(node: Node, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    build, heads = node.build, node.integer("num_heads")
    node.ignore("scale")
    require_shape(build, cos, (None, None), "cos_cache")
    if rotated := node.integer("rotary_embedding_dim"):
        build.same(rotated, 2 * cos.shape[1], "'rotary_embedding_dim' and twice the caches' width")
    y = x
    if x.rank != 4:
        require_shape(build, x, (None,) * 3, "the input")
        count = heads or equal_share(build, x.shape[2], maximum(2 * cos.shape[1], 1), "features")
        shape = (*x.shape[:2], count, equal_share(build, x.shape[2], count, "features"))
        y = build.transpose(build.reshape(x, shape), (0, 2, 1, 3))
    if positions.rank < 2:
        first = cast(build.item(positions, "the first position"), I64)
        positions = build.compute((1, y.shape[2]), lambda i: first + i[1])
    y = rotated_pairs(build, y, positions, cos, sin, node.flag("interleaved"))
    return y if x.rank == 4 else merged_heads(build, y)


def rotated_pairs(
    build: Builder, x: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, is_interleaved: bool
) -> Tensor:
    """Turns pairs of the leading features of `x`, which is (batch, head, position, feature)."""
    require_shape(build, cos, (None, None), "cos_cache")
    require_shape(build, sin, cos.shape, "sin_cache")
    half, places = cos.shape[1], build.broadcast_to(positions, (x.shape[0], x.shape[2]))
    build.check(apply("le", 2 * half, x.shape[3]), "the caches are too wide: {}", half)
    check_rows(build, positions, cos.shape[0])

    def element(i: Shape) -> Scalar:
        def turned(side: Dim, pair: Dim, other: Dim) -> Scalar:
            angle = places[i[0], i[2]], pair
            across = x[(*i[:3], other)] * sin[angle]
            return x[i] * cos[angle] + select(equal(side, 0), -across, across)

        d, width = i[3], maximum(half, 1)
        if is_interleaved:
            y = turned(d % 2, d // 2, d + 1 - 2 * (d % 2))
        else:
            y = turned(d // width, d % width, (d + half) % (2 * width))
        return when(less(d, 2 * half), y, x[i])

    return build.compute(x.shape, element)
