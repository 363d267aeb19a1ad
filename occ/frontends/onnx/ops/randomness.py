"""Random operators."""

import numpy as np

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import Result, operator
from occ.ir.index import Shape
from occ.ir.scalar import Tensor, apply, cast
from occ.ir.semantics import F64
from occ.ops.checks import require_shape
from occ.ops.randomness import Draws, drawn_classes


def _seed(node: Node) -> int | None:
    return int(np.float32(node.real("seed")).view(np.uint32)) if node.has("seed") else None


def _shape_and_type(node: Node, like: Tensor | None) -> tuple[Shape, ElementType]:
    type = node.element_type("dtype", node.input_type(0) if like else None)
    if type.held.kind != "f":
        raise OccError(f"its result must be a float, not {type}")
    return like.shape if like else node.build.shape(node.integers("shape")), type


@operator("RandomUniform", "RandomUniformLike")
def random_uniform(node: Node, like: Tensor | None = None) -> Result:
    build, (shape, type) = node.build, _shape_and_type(node, like)
    draws, low, high = Draws(build, shape, _seed(node)), node.real("low"), node.real("high")
    return build.exact(build.compute(shape, lambda i: draws.uniform(i, low, high, type)), type)


@operator("RandomNormal", "RandomNormalLike")
def random_normal(node: Node, like: Tensor | None = None) -> Result:
    build, (shape, type) = node.build, _shape_and_type(node, like)
    draws, mean, scale = Draws(build, shape, _seed(node)), node.real("mean"), node.real("scale")
    found = build.compute(shape, lambda i: draws.normal(i, type.held) * scale + mean)
    return build.typed(found, type)


@operator("Bernoulli")
def bernoulli(node: Node, chances: Tensor) -> Result:
    draws = Draws(node.build, chances.shape, _seed(node))
    hits = node.build.compute(chances.shape, lambda i: draws.unit(i) < cast(chances[i], F64))
    return node.build.typed(hits, node.element_type("dtype", node.input_type(0)))


@operator("Multinomial")
def multinomial(node: Node, logits: Tensor) -> Result:
    build, type = node.build, node.element_type("dtype")
    require_shape(build, logits, [None, None], "the input")
    if type.name not in ("int32", "int64"):
        raise OccError(f"its result must be int32 or int64, not {type}")
    largest = build.reduce_axes(logits, [1], "max")
    weights = build.map(lambda x, largest: apply("exp", x - largest), logits, largest)
    return build.typed(
        drawn_classes(build, weights, node.integer("sample_size"), _seed(node)), type
    )
