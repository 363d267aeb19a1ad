"""The distinct slices of a tensor along an axis."""

from dataclasses import dataclass

from occ.ir.index import Dim, Shape, maximum
from occ.ir.scalar import Scalar, Tensor, cast, equal, from_index, less, when
from occ.ir.semantics import I64
from occ.ops.axes import around_axis
from occ.ops.builder import Builder
from occ.ops.indexing import nonzero_positions, take
from occ.ops.reductions import accumulated
from occ.ops.sorting import sort_key, sorted_positions


@dataclass(frozen=True)
class Groups:
    firsts: Tensor  # the first slice of each
    inverse: Tensor  # the group of each slice
    counts: Tensor

    def by_appearance(self, build: Builder) -> "Groups":
        order = _vector_order(build, self.firsts)
        firsts, counts = (take(build, x, order, 0) for x in (self.firsts, self.counts))
        return Groups(firsts, take(build, _inverted(build, order), self.inverse, 0), counts)


def equal_slices(
    build: Builder, x: Tensor, axis: int, *, sorts: bool = True, nans_differ: bool = False
) -> Groups:
    """In rising order. Unless it `sorts`, only neighbours are grouped."""
    outer, length, inner = around_axis(build, x.shape, axis)
    slices = build.transpose(build.reshape(x, (outer, length, inner)), (1, 0, 2))
    rows = build.reshape(slices, (length, outer * inner))
    keys = build.map(sort_key, rows)
    order = _lexicographic_order(build, keys) if sorts else _counting(build, length)
    compared = rows if nans_differ else keys

    def differs(i: Shape, k: Shape) -> Scalar:
        previous = order[maximum(i[0] - 1, 0)]
        return ~equal(compared[order[i], k[0]], compared[previous, k[0]])

    changes = build.reduce((length,), keys.shape[1:], "or", differs)
    is_first = build.compute((length,), lambda i: cast(changes[i] | equal(i[0], 0), I64))
    starts, ranks = nonzero_positions(build, is_first), accumulated(build, is_first, 0)
    (groups,), places = starts.shape, _inverted(build, order)
    counts = build.compute(
        (groups,), lambda i: when(less(i[0] + 1, groups), starts[i[0] + 1], length) - starts[i]
    )
    inverse = build.compute((length,), lambda i: ranks[places[i]] - 1)
    return Groups(take(build, order, starts, 0), inverse, counts)


def _counting(build: Builder, length: Dim) -> Tensor:
    return build.compute((length,), lambda i: from_index(i[0]))


def _vector_order(build: Builder, keys: Tensor) -> Tensor:
    order = sorted_positions(build, build.reshape(keys, (1, keys.size)), keys.size)
    return build.reshape(order, (keys.size,))


def _lexicographic_order(build: Builder, keys: Tensor) -> Tensor:
    """Orders the rows of a matrix by one stable sort for each column, from the last."""
    length, width = keys.shape
    if width == 1:
        return _vector_order(build, keys)

    def refined(done: Dim, order: Tensor) -> Tensor:
        column = build.compute((length,), lambda i: keys[order[i], width - 1 - done])
        return take(build, order, _vector_order(build, column), 0)

    return build.loop(
        [_counting(build, length)],
        lambda done, _: less(done, width),
        lambda done, carried: [refined(done, *carried)],
    )[0]


def _inverted(build: Builder, order: Tensor) -> Tensor:
    blank = build.full(order.shape, 0)
    return build.update(blank, order.shape, lambda y, i: (y[order[i]], from_index(i[0])))
