"""Random operators.

A number is a hash of a key and the element's offset, so threads have no generator to share. Without
a seed, the key comes from the system. With one, it is a hash of the seed, the number of runs that
the context has finished and the counters of the loops around the node.
"""

import math
from collections.abc import Callable

import numpy as np

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import Result, operator
from occ.ir.conversions import to_type
from occ.ir.graph import Draw
from occ.ir.index import Dim, Shape, flatten
from occ.ir.scalar import Scalar, Tensor, apply, cast, const, less, select
from occ.ir.semantics import F32, F64, I64, U64
from occ.ops.checks import require_shape
from occ.ops.reductions import accumulated


def _mixed(key: Scalar, counter: Dim) -> Scalar:
    """Output number `counter` of the SplitMix64 generator that starts from `key`."""
    x = key + (cast(counter, U64) + 1) * 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


def _uniform_source(node: Node) -> Callable[[Dim], Scalar]:
    """A function from a counter to a float64 in [0, 1)."""
    build, drawn = node.build, node.build.fresh_symbol(signed=True)
    build.add(Draw(drawn, node.has("seed"), sources=build.sources))
    if node.has("seed"):
        key: Scalar = const(int(np.float32(node.real("seed")).view(np.uint32)), U64)
        for counter in drawn, *build.loop_counters:
            key = _mixed(key, counter)
    else:
        key = cast(drawn, U64)
    return lambda counter: cast(cast(_mixed(key, counter) >> 11, I64), F64) * 2.0**-53


def _shape_and_type(node: Node, like: Tensor | None) -> tuple[Shape, ElementType]:
    type = node.element_type("dtype", node.input_type(0) if like else None)
    if type.held.kind != "f":
        raise OccError(f"its result must be a float, not {type}")
    return like.shape if like else node.build.shape(node.integers("shape")), type


@operator("RandomUniform", "RandomUniformLike")
def random_uniform(node: Node, like: Tensor | None = None) -> Result:
    (shape, type), uniform = _shape_and_type(node, like), _uniform_source(node)
    low, high = node.real("low"), node.real("high")

    def element(i: Shape) -> Scalar:
        x = to_type(uniform(flatten(i, shape)) * (high - low) + low, type)
        is_rounded_up = (x >= high) & (low < high)
        return select(is_rounded_up, to_type(const(low, F32), type), x)

    return node.build.exact(node.build.compute(shape, element), type)


@operator("RandomNormal", "RandomNormalLike")
def random_normal(node: Node, like: Tensor | None = None) -> Result:
    """By the Box-Muller transform."""
    (shape, type), uniform = _shape_and_type(node, like), _uniform_source(node)
    mean, scale = node.real("mean"), node.real("scale")

    def element(i: Shape) -> Scalar:
        u, v = (cast(1 - uniform(2 * flatten(i, shape) + k), type.held) for k in (0, 1))
        return apply("sqrt", -2 * apply("log", u)) * apply("cos", math.tau * v) * scale + mean

    return node.build.typed(node.build.compute(shape, element), type)


@operator("Bernoulli")
def bernoulli(node: Node, chances: Tensor) -> Result:
    uniform, shape = _uniform_source(node), chances.shape
    hits = node.build.compute(shape, lambda i: uniform(flatten(i, shape)) < cast(chances[i], F64))
    return node.build.typed(hits, node.element_type("dtype", node.input_type(0)))


@operator("Multinomial")
def multinomial(node: Node, logits: Tensor) -> Result:
    build, uniform, type = node.build, _uniform_source(node), node.element_type("dtype")
    require_shape(build, logits, [None, None], "the input")
    if type.name not in ("int32", "int64"):
        raise OccError(f"its result must be int32 or int64, not {type}")
    batch, classes = logits.shape
    build.check(less(0, classes), "there are no classes to draw from")
    shape = build.shape((batch, node.integer("sample_size")))
    largest = build.reduce_axes(logits, [1], "max")
    weights = build.map(lambda x, largest: cast(apply("exp", x - largest), F64), logits, largest)
    ends = accumulated(build, weights, 1)
    points = build.compute(shape, lambda i: uniform(flatten(i, shape)) * ends[i[0], classes - 1])
    passed = build.reduce(
        shape, (classes,), "add", lambda i, k: cast(ends[i[0], k[0]] <= points[i], I64)
    )
    return build.typed(passed, type)
