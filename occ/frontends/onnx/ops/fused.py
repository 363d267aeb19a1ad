"""The activations, normalisations and products that ONNX Runtime's optimiser fuses."""

from functools import partial

from occ.frontends.onnx.extensions import MICROSOFT
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.arithmetic import elementwise
from occ.frontends.onnx.ops.normalization import layer_normalization, rms_normalization
from occ.frontends.onnx.registry import Result, operator
from occ.ir.scalar import Tensor, cast, equal, from_index
from occ.ir.semantics import I32
from occ.ops.activations import gelu, silu
from occ.ops.checks import check_range, require_rank, require_shape
from occ.ops.indexing import take
from occ.ops.products import matrix_product
from occ.ops.views import matrix_transpose

elementwise("QuickGelu", silu, "alpha", domain=MICROSOFT)
operator("SimplifiedLayerNormalization")(rms_normalization)


def plus(node: Node, x: Tensor, *terms: Tensor | None) -> Tensor:
    """`x` and those of the terms that are given, which broadcast to it."""
    for term in filter(None, terms):
        x = node.build.map(lambda a, b: a + b, x, node.build.broadcast_to(term, x.shape))
    return x


@operator("Gelu", "BiasGelu", "FastGelu", domain=MICROSOFT)
def biased_gelu(node: Node, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return node.build.map(partial(gelu, by_tanh=node.op_type == "FastGelu"), plus(node, x, bias))


@operator("SkipLayerNormalization", domain=MICROSOFT)
def skip_normalization(
    node: Node,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
) -> list[Result | None]:
    total = plus(node, x, skip, bias)
    return [*layer_normalization(node, total, gamma, beta), total]


@operator("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_rms_normalization(
    node: Node, x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None
) -> list[Result | None]:
    total = plus(node, x, skip, bias)
    return [rms_normalization(node, total, gamma), None, None, total]


@operator("EmbedLayerNormalization", domain=MICROSOFT)
def embed_and_normalize(
    node: Node,
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
) -> list[Result | None]:
    def rows(table: Tensor, chosen: Tensor) -> Tensor:
        require_shape(build, table, (None, None), "an embedding")
        check_range(
            build, chosen, table.shape[0], "index {} is out of range for a table of {} rows"
        )
        return take(build, table, chosen, 0)

    build = node.build
    node.ignore("mask_index_type")
    require_shape(build, ids, (None, None), "the ids")
    places = position_ids or build.compute(ids.shape[1:], lambda i: from_index(i[0]))
    kinds = rows(segments, segment_ids) if segments and segment_ids else None
    total = plus(node, rows(words, ids), rows(positions, places), kinds)
    marks = build.broadcast_to(mask or build.full((), 0, I32), ids.shape)
    lengths = build.reduce(
        ids.shape[:1], ids.shape[1:], "add", lambda i, k: cast(equal(marks[i[0], k[0]], 1), I32)
    )
    return [layer_normalization(node, total, gamma, beta)[0], lengths, total]


@operator("FusedMatMul", domain=MICROSOFT)
def fused_matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    def arranged(x: Tensor, side: str) -> Tensor:
        if node.flag(f"transBatch{side}"):
            require_rank(x, 3, side)
            x = node.build.transpose(x, (*range(1, x.rank - 1), 0, x.rank - 1))
        return matrix_transpose(node.build, x) if node.flag(f"trans{side}") else x

    product = matrix_product(node.build, arranged(a, "A"), arranged(b, "B"))
    return node.build.map(lambda x: x * node.real("alpha"), product)
