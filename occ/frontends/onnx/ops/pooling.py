"""Pooling."""

from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.windows import Window
from occ.frontends.onnx.registry import operator
from occ.ir.index import INT64_MAX, Shape, flatten, product, unflatten
from occ.ir.scalar import Scalar, Tensor, all_of, as_index, from_index, select, within
from occ.ir.semantics import identity


@operator("MaxPool")
def max_pool(node: Node, x: Tensor) -> tuple[Tensor, Tensor | None]:
    build, spatial = node.build, x.shape[2:]
    window = Window.read(node, spatial, node.integers("kernel_shape"), node.flag("ceil_mode"))
    column_major = node.flag("storage_order")
    padded = window.pad(build, x, identity("max", x.dtype))
    shape = (*x.shape[:2], *window.output)

    def tap(i: Shape, k: Shape) -> Scalar:
        return padded[(*i[:2], *window.position(i[2:], k))]

    largest = build.reduce(shape, window.kernel, "max", tap)
    if not node.wants(1):
        return largest, None

    def candidate(i: Shape, k: Shape) -> Scalar:
        source = window.source(window.position(i[2:], k))
        wins = all_of([*map(within, source, spatial), ~(tap(i, k) < largest[i])])
        return select(wins, flatten(source, spatial), INT64_MAX)

    first = build.reduce(shape, window.kernel, "min", candidate)

    def offset(i: Shape) -> Scalar:
        place = as_index(first[i])
        if column_major:
            place = flatten(unflatten(place, spatial)[::-1], spatial[::-1])
        return from_index(flatten(i[:2], x.shape[:2]) * product(spatial) + place)

    return largest, build.compute(shape, offset)
