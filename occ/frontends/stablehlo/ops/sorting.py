"""A stable merge sort under any comparator, and top_k."""

from collections.abc import Callable, Sequence
from functools import partial

from occ.frontends.onnx.ops.sorting import sort_key, sorted_positions
from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.ops.elementwise import total_order_key
from occ.frontends.stablehlo.registry import lowering
from occ.ir.index import Dim, Shape, flatten, product, unflatten
from occ.ir.scalar import Scalar, Tensor, apply, as_index, cast, equal, from_index, select, when
from occ.ir.semantics import I32, I64
from occ.ops.builder import replaced

# Whether the element at one position of a row must come before that at another.
Precedes = Callable[[Dim, Scalar, Scalar], Scalar]


@lowering("sort")
def sort(op: Op, *xs: Tensor) -> list[Tensor]:
    shape, comparator = op.context.common_shape(*xs), op.scalar_function()
    axis = op.number("dimension", -1) % len(shape)
    others = replaced(shape, axis)

    def precedes(row: Dim, a: Scalar, b: Scalar) -> Scalar:
        i = unflatten(row, others)
        return comparator(*(x[(*i[:axis], k, *i[axis:])] for x in xs for k in (a, b)))[0]

    order = _sorted_order(op, product(others), shape[axis], precedes)

    def element(x: Tensor, i: Shape) -> Scalar:
        return x[replaced(i, axis, as_index(order[flatten(replaced(i, axis), others), i[axis]]))]

    return [op.build.compute(shape, partial(element, x)) for x in xs]


@lowering("top_k", "topk", "dynamic_top_k")
def top_k(op: Op, x: Tensor, given: Tensor | None = None) -> list[Tensor]:
    build, rows = op.build, x.shape[:-1]
    count = build.size(op.number("k") if given is None else op.dims(given)[0], "k")
    op.require_at_most(count, x.shape[-1], "k")
    keys = build.map(lambda x: ~sort_key(total_order_key(x)), x)
    order = sorted_positions(build, build.reshape(keys, (product(rows), x.shape[-1])), count)
    order = build.reshape(order, (*rows, count))
    values = build.compute(order.shape, lambda i: x[(*i[:-1], order[i])])
    return [values, build.map(lambda position: cast(position, I32), order)]


def _sorted_order(op: Op, rows: Dim, length: Dim, precedes: Precedes) -> Tensor:
    """Each pass merges pairs of sorted runs, which double in width."""

    def merge(counter: Dim, state: Sequence[Tensor]) -> list[Tensor]:
        return [_merged(op, state[0], 1 << from_index(counter), precedes)]

    start = op.build.compute((rows, length), lambda i: from_index(i[1]))
    return op.build.loop([start], lambda counter, _: 1 << from_index(counter) < length, merge)[0]


def _merged(op: Op, order: Tensor, width: Scalar, precedes: Precedes) -> Tensor:
    rows, length = order.shape

    def heads(taken: Tensor, row: Dim, k: Dim) -> tuple[Scalar, Scalar, Scalar]:
        """Where a pair of runs starts, and the next position in each, after `k` steps."""
        start = from_index(k) & -(2 * width)
        left = select(equal(start, k), start, taken[row, k])
        return start, left, width + start + k - left

    def step(taken: Tensor, i: Shape) -> tuple:
        start, left, right = heads(taken, *i)
        has_left, has_right = left < start + width, right < apply("min", start + 2 * width, length)
        right_wins = precedes(i[0], order[i[0], right], order[i[0], left])
        left_wins = when(has_left & has_right, ~right_wins, has_left)
        return taken[i[0], i[1] + 1], left + cast(left_wins, I64)

    # Only this is serial: the next position in the left run, after each step.
    taken = op.build.update(op.build.full((rows, length + 1), 0), order.shape, step)

    def element(i: Shape) -> Scalar:
        _, left, right = heads(taken, *i)
        return order[i[0], select(equal(taken[i[0], i[1] + 1], left), right, left)]

    return op.build.compute(order.shape, element)
