"""Pooling."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.reductions import mean_along
from occ.frontends.onnx.ops.windows import Window, per_axis
from occ.frontends.onnx.registry import operator
from occ.ir.index import (
    INT64_MAX,
    Dim,
    Shape,
    ceildiv,
    flatten,
    maximum,
    minimum,
    product,
    unflatten,
)
from occ.ir.scalar import (
    Load,
    Scalar,
    Tensor,
    all_of,
    apply,
    as_index,
    cast,
    equal,
    from_index,
    select,
    within,
)
from occ.ir.semantics import identity
from occ.ops.builder import Builder
from occ.ops.checks import require_rank, require_shape


@operator("MaxPool")
def max_pool(node: Node, x: Tensor) -> tuple[Tensor, Tensor | None]:
    build, spatial = node.build, x.shape[2:]
    window = _read_window(node, x).trimmed(spatial)
    column_major = node.flag("storage_order")
    padded = window.pad(build, x, identity("max", x.dtype))
    largest = _pool(build, padded, window, "max")
    if not node.wants(1):
        return largest, None

    def candidate(i: Shape, k: Shape) -> Scalar:
        place = window.position(i[2:], k)
        tap, source = padded[(*i[:2], *place)], window.source(place)
        wins = equal(tap, largest[i]) | ~equal(tap, tap)
        is_inside = all_of(list(map(within, source, spatial)))
        return select(is_inside & wins, flatten(source, spatial), INT64_MAX)

    first = build.reduce(largest.shape, window.kernel, "min", candidate)

    def offset(i: Shape) -> Scalar:
        place = as_index(first[i])
        if column_major:
            place = flatten(unflatten(place, spatial)[::-1], spatial[::-1])
        found = from_index(flatten(i[:2], x.shape[:2]) * product(spatial) + place)
        return select(first[i] < INT64_MAX, found, -1)  # a window may hold only padding

    return largest, build.compute(largest.shape, offset)


@operator("AveragePool")
def average_pool(node: Node, x: Tensor) -> Tensor:
    build, window = node.build, _read_window(node, x)
    counts_padding = node.flag("count_include_pad")
    # ONNX's text does not say whether ceil_mode's overhang is padding. In PyTorch, whose exports
    # rely on it, it is not. PyTorch has no dilated average, and ONNX's tests of one count it.
    counts_overhang = counts_padding and max(window.dilations) > 1

    def taps(axis: int, place: Dim) -> Dim:
        if counts_overhang:
            return window.kernel[axis]
        start, end = window.before[axis], window.before[axis] + x.shape[2 + axis]
        if counts_padding:
            start, end = 0, end + window.after[axis]
        origin, dilation = place * window.strides[axis], window.dilations[axis]
        first, past = (ceildiv(edge - origin, dilation) for edge in (start, end))
        return maximum(minimum(past, window.kernel[axis]) - maximum(first, 0), 1)

    counts = build.compute(
        window.output, lambda i: cast(product([taps(*pair) for pair in enumerate(i)]), x.dtype)
    )
    trimmed = window.trimmed(x.shape[2:])
    totals = _pool(build, trimmed.pad(build, x, 0), trimmed, "add")
    return build.compute(totals.shape, lambda i: totals[i] / counts[i[2:]])


@operator("LpPool", since=2)
def lp_pool(node: Node, x: Tensor) -> Tensor:
    build, window, p = node.build, _read_window(node, x).trimmed(x.shape[2:]), _read_order(node)
    powers = window.pad(build, build.map(lambda x: _power(abs(x), p), x), 0)
    return build.map(lambda total: _power(total, 1 / p), _pool(build, powers, window, "add"))


@operator("GlobalAveragePool")
def global_average_pool(node: Node, x: Tensor) -> Tensor:
    return mean_along(node.build, x, _spatial_axes(x))


@operator("GlobalMaxPool")
def global_max_pool(node: Node, x: Tensor) -> Tensor:
    return node.build.reduce_axes(x, _spatial_axes(x), "max")


@operator("GlobalLpPool", since=2)
def global_lp_pool(node: Node, x: Tensor) -> Tensor:
    build, p = node.build, _read_order(node)
    totals = build.reduce_axes(build.map(lambda x: _power(abs(x), p), x), _spatial_axes(x), "add")
    return build.map(lambda total: _power(total, 1 / p), totals)


@operator("MaxUnpool")
def max_unpool(node: Node, x: Tensor, indices: Tensor, sizes: Tensor | None = None) -> Tensor:
    require_rank(x, 3)
    build, rank = node.build, x.rank - 2
    kernel, strides = (per_axis(node, name, rank, 1) for name in ("kernel_shape", "strides"))
    pads = per_axis(node, "pads", 2 * rank, 0)
    require_shape(build, indices, x.shape, "the indices")
    if sizes is None:
        parts = zip(x.shape[2:], strides, kernel, pads, pads[rank:])
        shape = (*x.shape[:2], *((n - 1) * stride + k - a - b for n, stride, k, a, b in parts))
    else:
        require_shape(build, sizes, (x.rank,), "the output's shape")
        shape = build.dims(sizes, "the output's shape")
    shape = build.shape(shape)
    place = build.check_indices(indices, product(shape))

    def store(result: Tensor, i: Shape) -> tuple[Load, Scalar]:
        return result[place(indices[i])], x[i]

    zeros = build.full((product(shape),), 0, x.dtype)
    return build.reshape(build.update(zeros, x.shape, store), shape)


def _read_window(node: Node, x: Tensor) -> Window:
    return Window.read(node, x.shape[2:], node.integers("kernel_shape"), node.flag("ceil_mode"))


def _pool(build: Builder, padded: Tensor, window: Window, combiner: str) -> Tensor:
    shape = (*padded.shape[:2], *window.output)
    return build.reduce(
        shape, window.kernel, combiner, lambda i, k: padded[(*i[:2], *window.position(i[2:], k))]
    )


def _spatial_axes(x: Tensor) -> range:
    require_rank(x, 2)
    return range(2, x.rank)


def _read_order(node: Node) -> int:
    if (p := node.integer("p")) < 1:
        raise OccError(f"'p' must be at least 1, not {p}")
    return p


def _power(x: Scalar, exponent: float) -> Scalar:
    return {0.5: apply("sqrt", x), 1: x, 2: x * x}.get(exponent, apply("powf", x, exponent))
