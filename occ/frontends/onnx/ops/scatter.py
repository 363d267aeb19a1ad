"""Operators that write at positions given by data. Repeated positions are written in order."""

from collections.abc import Callable

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.functions import floor_divide, remainder
from occ.ir.index import Shape, maximum
from occ.ir.scalar import Scalar, Tensor, apply, as_index, cast, when, within
from occ.ir.semantics import BOOL, F64, I64, U64
from occ.ops.builder import Builder, replaced
from occ.ops.checks import check_range, require_shape
from occ.ops.indexing import Addressing, element_addresses, scattered, tuple_addresses

_REDUCTIONS_SINCE = {"none": 1, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}


@operator("Scatter", "ScatterElements")
def scatter_elements(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    address = element_addresses(node.build, x, indices, node.axis(x.rank))
    require_shape(node.build, updates, indices.shape, "the updates")
    return _scatter(node, x, updates, address)


@operator("ScatterND")
def scatter_nd(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    build, split = node.build, indices.rank - 1
    length = split + x.rank - updates.rank
    if split < 0 or not 0 <= length <= x.rank:
        raise OccError(f"the ranks {x.rank}, {indices.rank} and {updates.rank} do not fit together")
    build.same(indices.shape[-1], length, "the length of an index and the number of axes indexed")
    require_shape(build, updates, (*indices.shape[:-1], *x.shape[length:]), "the updates")
    address = tuple_addresses(build, indices, x.shape[:length])
    return _scatter(node, x, updates, lambda i: (*address(i[:split]), *i[split:]))


@operator("TensorScatter")
def tensor_scatter(
    node: Node, cache: Tensor, updates: Tensor, starts: Tensor | None = None
) -> Tensor:
    build, axis = node.build, node.axis(cache.rank)
    wraps = node.choice("mode", "linear", "circular") == "circular"
    if axis == 0:
        raise OccError("its axis cannot be the batch's")
    shape = (*cache.shape[:axis], None, *cache.shape[axis + 1 :])
    require_shape(build, updates, shape, "the update")
    room, length = cache.shape[axis], updates.shape[axis]
    build.check(apply("le", length, room), "an update of {} exceeds a cache of {}", length, room)
    if starts is not None:
        require_shape(build, starts, cache.shape[:1], "the write indices")
        if wraps:
            starts = build.map(lambda x: remainder(x, cast(maximum(room, 1), I64)), starts)
        else:
            message = "a write index is {}, which is out of the range 0 to {}"
            check_range(build, starts, room - length + 1, message, room - length)

    def element(i: Shape) -> Scalar:
        step = i[axis] - (as_index(starts[i[0]]) if starts else 0)
        step = step % maximum(room, 1) if wraps else step
        return when(within(step, length), updates[replaced(i, axis, step)], cache[i])

    return build.compute(cache.shape, element)


def _scatter(node: Node, x: Tensor, updates: Tensor, address: Addressing) -> Tensor:
    allowed = [name for name, since in _REDUCTIONS_SINCE.items() if since <= node.version]
    reduction = node.choice("reduction", *allowed)
    if reduction == "mean":
        return _scatter_mean(node.build, x, updates, address)
    return scattered(node.build, x, updates, address, None if reduction == "none" else reduction)


def _scatter_mean(build: Builder, x: Tensor, updates: Tensor, address: Addressing) -> Tensor:
    """Divides before it adds, so that no sum overflows."""
    if x.dtype == BOOL:
        raise OccError("booleans have no mean")
    wide = {"f": F64, "i": I64, "u": U64}[x.dtype.kind]
    own, ones = (build.full(each.shape, 1, wide) for each in (x, updates))
    counts = scattered(build, own, ones, address, "add")

    def summed(share: Callable[[Scalar, Scalar], Scalar]) -> Tensor:
        def step(y: Tensor, i: Shape) -> tuple:
            at = address(i)
            return y[at], y[at] + share(cast(updates[i], wide), counts[at])

        own = build.map(lambda x, count: share(cast(x, wide), count), x, counts)
        return build.update(own, updates.shape, step)

    if wide == F64:
        return summed(lambda x, count: x / count)
    wholes, rests = summed(floor_divide), summed(remainder)
    return build.map(lambda whole, rest, count: whole + rest / count, wholes, rests, counts)
