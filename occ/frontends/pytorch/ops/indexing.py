"""Operations that read or write at positions given by data. Writes happen in order."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from occ.frontends.pytorch.call import Call, axis_of
from occ.frontends.pytorch.registry import aten
from occ.ir.functions import floor_divide
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, apply, as_index, cast, equal, select, when, within
from occ.ir.semantics import BOOL, I64, U8, identity
from occ.ops.builder import broadcast_load, replaced
from occ.ops.checks import check_range, require_shape
from occ.ops.indexing import Addressing, element_addresses, nonzero, scattered, take
from occ.ops.reductions import accumulated
from occ.ops.views import slice_at

_COMBINERS = {"sum": "add", "add": "add", "mean": "add", "prod": "mul", "multiply": "mul"}
_COMBINERS |= {"amax": "max", "amin": "min"}


def _check_positions(call: Call, positions: Tensor, extent: Dim) -> None:
    """Only Python's own subscripts may count from the end."""
    check_range(call.build, positions, extent, "index {} is out of range for a dimension of {}")


def _with_an_axis(call: Call, *tensors: Tensor) -> list[Tensor]:
    return [call.build.reshape(x, x.shape or (1,)) for x in tensors]


def _take(call: Call, x: Tensor, axis: int, positions: Tensor) -> Tensor:
    _check_positions(call, positions, x.shape[axis])
    return take(call.build, x, positions, axis)


aten("embedding")(lambda call, table, positions, *_: _take(call, table, 0, positions))


@aten("index_select")
def index_select(call: Call, x: Tensor, dim: int, positions: Tensor) -> Tensor:
    lines, positions = _with_an_axis(call, x, positions)
    taken = _take(call, lines, axis_of(x, dim), positions)
    return taken if x.rank else call.build.reshape(taken, ())


@aten("gather")
def gather(call: Call, x: Tensor, dim: int, positions: Tensor, *_: Any) -> Tensor:
    x, listed = _with_an_axis(call, x, positions)
    address = element_addresses(call.build, x, listed, axis_of(x, dim))
    return call.build.compute(positions.shape, lambda i: x[address(i or (0,))])


def _subscripted(call: Call, x: Tensor, given: Sequence[Tensor | None]) -> tuple[Shape, Addressing]:
    """The shape of `x[given]`, as NumPy has it, and where in `x` each element comes from."""
    build, listed = call.build, list[Tensor | None]()
    for each in given:
        if each and each.dtype in (BOOL, U8):
            require_shape(build, each, x.shape[len(listed) :][: each.rank], "the mask")
            found = nonzero(build, each)
            listed += [slice_at(build, found, 0, axis) for axis in range(each.rank)]
        else:
            listed.append(each)
    chosen = {axis: each for axis, each in enumerate(listed) if each}
    resolve = {axis: build.check_indices(each, x.shape[axis]) for axis, each in chosen.items()}
    common = build.broadcast(*(each.shape for each in chosen.values()))
    others = [axis for axis in range(x.rank) if axis not in chosen]
    start = min(chosen) if max(chosen) - min(chosen) < len(chosen) else 0
    end = start + len(common)

    def address(i: Shape) -> Shape:
        at = dict(zip(others, (*i[:start], *i[end:])))
        for axis, each in chosen.items():
            at[axis] = as_index(resolve[axis](broadcast_load(each, i[start:end], common)))
        return tuple(at[axis] for axis in range(x.rank))

    sizes = [x.shape[axis] for axis in others]
    return (*sizes[:start], *common, *sizes[start:]), address


@aten("index.Tensor", "index.Tensor_hacked_twin", "_unsafe_index.Tensor")
def index(call: Call, x: Tensor, given: list[Tensor | None]) -> Tensor:
    shape, address = _subscripted(call, x, given)
    return call.build.compute(shape, lambda i: x[address(i)])


@aten("index_put", "index_put.hacked_twin", "_unsafe_index_put", "_index_put_impl")
def index_put(
    call: Call, x: Tensor, given: list[Tensor | None], values: Tensor, adds: bool, *_: Any
) -> Tensor:
    build, values, mask = call.build, call.tensor(values), given[0]
    if len(given) == 1 and mask and mask.dtype == BOOL and values.size == 1 and not adds:
        require_shape(build, mask, x.shape[: mask.rank], "the mask")
        value = build.item(values, "the value")
        return build.compute(x.shape, lambda i: select(mask[i[: mask.rank]], value, x[i]))
    shape, address = _subscripted(call, x, given)
    if values.rank > len(shape):
        values = build.reshape(values, values.shape[values.rank - len(shape) :])
    return scattered(build, x, build.broadcast_to(values, shape), address, "add" if adds else None)


@aten(
    "scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce", "scatter_reduce.two"
)
def scatter(
    call: Call,
    x: Tensor,
    dim: int,
    positions: Tensor,
    source: Any,
    reduction: str | None = None,
    includes_own: bool = True,
) -> Tensor:
    build, source = call.build, call.tensor(source)
    if not (x.rank and positions.rank):
        lines, positions = _with_an_axis(call, x, positions)
        return build.reshape(
            scatter(call, lines, dim, positions, source, reduction, includes_own), x.shape
        )
    address = element_addresses(build, x, positions, axis_of(x, dim))
    for used, whole in zip(positions.shape, source.shape):
        build.check(apply("le", used, whole), "it has {} indices for {} values", used, whole)
    values = build.compute(positions.shape, lambda i: source[i[: source.rank]])
    if reduction is None:
        return scattered(build, x, values, address)
    combiner, start = _COMBINERS[reduction], x
    if not includes_own:
        neutral = build.full(positions.shape, identity(combiner, x.dtype), x.dtype)
        start = scattered(build, x, neutral, address)
    combined = scattered(build, start, values, address, combiner)
    if reduction != "mean":
        return combined
    own, ones = build.full(x.shape, int(includes_own)), build.full(positions.shape, 1)

    def mean(total: Scalar, count: Scalar) -> Scalar:
        divisor = cast(apply("max", count, 1), x.dtype)
        return total / divisor if x.dtype.kind == "f" else floor_divide(total, divisor)

    return build.map(mean, combined, scattered(build, own, ones, address, "add"))


aten("scatter_add")(partial(scatter, reduction="sum"))


@aten("index_reduce")
def index_reduce(
    call: Call, x: Tensor, dim: int, positions: Tensor, source: Tensor, *how: Any
) -> Tensor:
    (positions, source), axis = _with_an_axis(call, positions, source), axis_of(x, dim)
    call.build.same(positions.size, source.shape[axis], "the numbers of indices and of slices")
    spread = call.build.compute(source.shape, lambda i: positions[i[axis]])
    return scatter(call, x, dim, spread, source, *how)


@aten("put")
def put(call: Call, x: Tensor, *operands: Any) -> Tensor:
    flat, positions, values = (call.build.reshape(y, (y.size,)) for y in (x, *operands[:2]))
    return call.build.reshape(index_put(call, flat, [positions], values, operands[2]), x.shape)


@aten("masked_scatter")
def masked_scatter(call: Call, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    build, shape = call.build, call.build.broadcast(x.shape, mask.shape)
    x, mask = (build.broadcast_to(each, shape) for each in (x, mask))
    old, flags, new = (build.reshape(each, (each.size,)) for each in (x, mask, source))
    counts = call.tensor(flags, I64)
    needed = build.reduce_axes(counts, [0], "add")[0]
    build.check(needed <= new.size, "the mask selects {} of only {} values", needed, new.size)
    ranks = accumulated(build, counts, 0)
    flat = build.compute(old.shape, lambda i: when(flags[i], new[ranks[i] - 1], old[i]))
    return build.reshape(flat, shape)


@aten("masked_select")
def masked_select(call: Call, x: Tensor, mask: Tensor) -> Tensor:
    shape = call.build.broadcast(x.shape, mask.shape)
    x, mask = (call.build.broadcast_to(each, shape or (1,)) for each in (x, mask))
    return index(call, x, [mask])


aten("nonzero")(lambda call, x: call.build.transpose(nonzero(call.build, x), (1, 0)))


@aten("one_hot")
def one_hot(call: Call, x: Tensor, classes: Dim) -> Tensor:
    if classes == -1:
        classes = call.build.dim(call.build.reduce((), x.shape, "max", lambda _, k: x[k])[()] + 1)
    shape = call.build.shape((*x.shape, classes))
    _check_positions(call, x, shape[-1])
    return call.build.compute(shape, lambda i: equal(x[i[:-1]], i[-1]))


@aten("embedding_bag", "embedding_bag.padding_idx", "_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    call: Call,
    table: Tensor,
    positions: Tensor,
    offsets: Tensor,
    _scales_gradient: bool,
    mode: int,
    _is_sparse: bool,
    weights: Tensor | None,
    has_last_offset: bool,
    padding: Any = None,
) -> tuple[Tensor]:
    """Modes 0, 1 and 2 are the sum, the mean and the maximum. An empty bag gives zeros."""
    build, rows, offsets = call.build, _take(call, table, 0, positions), call.tensor(offsets, I64)
    (count,), (marks,) = positions.shape, offsets.shape
    bags = build.size(marks - has_last_offset, "the number of bags")
    _check_positions(call, offsets, count + 1)
    zeros, ones = build.full((count + 1,), 0), build.full((marks,), 1)
    starts = scattered(build, zeros, ones, lambda i: (as_index(offsets[i]),), "add")
    ranks = accumulated(build, starts, 0)
    if weights:
        require_shape(build, weights, (count,), "the weights")
    if padding is not None and padding < 0 and not call.name.startswith("_"):
        padding += table.shape[0]  # the inner operations take -1 for none
    combiner = "max" if mode == 2 else "add"

    def gathered(start: Tensor, term: Callable[[Shape], Scalar], combiner: str) -> Tensor:
        def step(y: Tensor, i: Shape) -> tuple:
            bag, target = ranks[i[0]] - 1, y[(ranks[i[0]] - 1, *i[1:])]
            is_padding = equal(cast(positions[i[0]], I64), -1 if padding is None else padding)
            return target, apply(combiner, target, term(i)), within(bag, bags) & ~is_padding

        return build.update(start, replaced(start.shape, 0, count), step)

    totals = gathered(
        build.full((bags, table.shape[1]), identity(combiner, rows.dtype), rows.dtype),
        lambda i: rows[i] * weights[i[0]] if weights else rows[i],
        combiner,
    )
    sizes = gathered(build.full((bags, 1), 0, rows.dtype), lambda _: cast(1, rows.dtype), "add")
    return (build.map(lambda x, n: select(n > 0, x / n if mode == 1 else x, 0), totals, sizes),)
