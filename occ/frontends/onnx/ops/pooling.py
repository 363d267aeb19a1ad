"""Pooling."""

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.convolution import read_steps, read_window
from occ.frontends.onnx.registry import operator
from occ.ir.index import (
    INT64_MAX,
    Shape,
    flatten,
    product,
    unflatten,
)
from occ.ir.scalar import (
    Scalar,
    Tensor,
    as_index,
    from_index,
    select,
)
from occ.ops.arithmetic import magnitude_power
from occ.ops.checks import require_rank, require_shape
from occ.ops.indexing import scattered
from occ.ops.pooling import maximum_offsets, pooled, window_means
from occ.ops.reductions import mean_along, norm_along
from occ.ops.windows import Window


@operator("MaxPool")
def max_pool(node: Node, x: Tensor) -> tuple[Tensor, Tensor | None]:
    build, spatial = node.build, x.shape[2:]
    window, column_major = _read_window(node, x), node.flag("storage_order")
    largest = pooled(build, x, window, "max")
    if not node.wants(1):
        return largest, None
    first = maximum_offsets(build, x, window, largest)

    def offset(i: Shape) -> Scalar:
        place = as_index(first[i])
        if column_major:
            place = flatten(unflatten(place, spatial)[::-1], spatial[::-1])
        found = from_index(flatten(i[:2], x.shape[:2]) * product(spatial) + place)
        return select(first[i] < INT64_MAX, found, -1)  # a window may hold only padding

    return largest, build.compute(largest.shape, offset)


@operator("AveragePool")
def average_pool(node: Node, x: Tensor) -> Tensor:
    window, padding = _read_window(node, x), node.flag("count_include_pad")
    # ONNX's text does not say whether ceil_mode's overhang is padding. In PyTorch, whose exports
    # rely on it, it is not. PyTorch has no dilated average, and ONNX's tests of one count it.
    divisor = product(window.kernel) if padding and max(window.dilations) > 1 else None
    return window_means(node.build, x, window, counts_padding=padding, divisor=divisor)


@operator("LpPool", since=2)
def lp_pool(node: Node, x: Tensor) -> Tensor:
    build, window, p = node.build, _read_window(node, x), _read_order(node)
    totals = pooled(build, build.map(lambda x: magnitude_power(abs(x), p), x), window, "add")
    return build.map(lambda total: magnitude_power(total, 1 / p), totals)


@operator("GlobalAveragePool")
def global_average_pool(node: Node, x: Tensor) -> Tensor:
    return mean_along(node.build, x, _spatial_axes(x))


@operator("GlobalMaxPool")
def global_max_pool(node: Node, x: Tensor) -> Tensor:
    return node.build.reduce_axes(x, _spatial_axes(x), "max")


@operator("GlobalLpPool", since=2)
def global_lp_pool(node: Node, x: Tensor) -> Tensor:
    return norm_along(node.build, x, _spatial_axes(x), order=_read_order(node))


@operator("MaxUnpool")
def max_unpool(node: Node, x: Tensor, indices: Tensor, sizes: Tensor | None = None) -> Tensor:
    require_rank(x, 3)
    build, rank = node.build, x.rank - 2
    kernel, strides = (read_steps(node, name, rank, 1) for name in ("kernel_shape", "strides"))
    pads = read_steps(node, "pads", 2 * rank, 0)
    require_shape(build, indices, x.shape, "the indices")
    if sizes is None:
        parts = zip(x.shape[2:], strides, kernel, pads, pads[rank:])
        shape = (*x.shape[:2], *((n - 1) * stride + k - a - b for n, stride, k, a, b in parts))
    else:
        require_shape(build, sizes, (x.rank,), "the output's shape")
        shape = build.dims(sizes, "the output's shape")
    shape = build.shape(shape)
    place = build.check_indices(indices, product(shape))
    zeros = build.full((product(shape),), 0, x.dtype)
    return build.reshape(
        scattered(build, zeros, x, lambda i: (as_index(place(indices[i])),)), shape
    )


def _read_window(node: Node, x: Tensor) -> Window:
    return read_window(node, x.shape[2:], node.integers("kernel_shape"), node.flag("ceil_mode"))


def _spatial_axes(x: Tensor) -> range:
    require_rank(x, 2)
    return range(2, x.rank)


def _read_order(node: Node) -> int:
    if (p := node.integer("p")) < 1:
        raise OccError(f"'p' must be at least 1, not {p}")
    return p
