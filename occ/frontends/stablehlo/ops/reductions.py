"""Reductions over axes and over windows, whatever their regions compute."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from occ.errors import OccError
from occ.frontends.stablehlo.op import Op, ScalarFunction, convert, widened
from occ.frontends.stablehlo.ops.products import window_over
from occ.frontends.stablehlo.ops.shapes import spread_out
from occ.frontends.stablehlo.registry import lowering
from occ.frontends.stablehlo.values import element_type
from occ.ir.encodings import is_nan
from occ.ir.index import Dim, Shape, is_nonnegative, product, unflatten
from occ.ir.mlir import Block
from occ.ir.scalar import (
    Const,
    Scalar,
    Tensor,
    all_of,
    apply,
    as_index,
    cast,
    const,
    equal,
    less,
    select,
    when,
    within,
)
from occ.ir.semantics import BOOL, COMBINERS, I64, identity
from occ.ops.padding import dilated
from occ.ops.reductions import accumulated, running
from occ.ops.windows import Window

_MAX_IN_ORDER = 16  # XLA folds a window this short from left to right, and regroups a longer one

# The operands' elements at a position in the result and a step of the reduction.
Elements = Callable[[Shape, Shape], Sequence[Scalar]]


@lowering("reduce", on_complex="parts")
def reduce_(op: Op, *operands: Tensor) -> Sequence[Tensor]:
    xs, starts = _halves(op, operands)
    whole, axes = op.context.common_shape(*xs), sorted(op.integers("dimensions"))
    kept = [axis for axis in range(len(whole)) if axis not in axes]
    axes = [axis for axis in axes if whole[axis] != 1]

    def elements(i: Shape, k: Shape) -> list[Scalar]:
        place = dict(zip((*kept, *axes), (*i, *k)))
        return [x[[place.get(axis, 0) for axis in range(x.rank)]] for x in xs]

    shape, extents = (tuple(whole[axis] for axis in chosen) for chosen in (kept, axes))
    return _reduced(op, op.block(), shape, extents, elements, starts)


@lowering("reduce_window", on_complex="parts")
def reduce_window(op: Op, *operands: Tensor) -> Sequence[Tensor]:
    ones = (1,) * operands[0].rank
    names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
    lists = [op.integers(name, ones) for name in names]
    return _windowed(op, op.block(), operands, *lists, op.integers("padding", (0, 0) * len(ones)))


@lowering("dynamic_reduce_window")
def dynamic_reduce_window(op: Op, *operands: Tensor) -> Sequence[Tensor]:
    lists = list(map(op.dims, operands[-5:]))
    if not all(isinstance(step, int) and step > 0 for steps in lists[1:4] for step in steps):
        raise OccError("its strides and dilations must be positive numbers")
    block = op.callee(op.attribute("called_computations")[0])
    return _windowed(op, block, operands[:-5], *lists)


@lowering("select_and_scatter")
def select_and_scatter(op: Op, x: Tensor, source: Tensor, start: Tensor) -> Tensor:
    """The gradient of a pooling: each window's element of `source` goes to the one it selects."""
    ones, prefers, combine = (1,) * x.rank, op.scalar_function(), op.scalar_function(op.block(1))
    kernel, strides = op.integers("window_dimensions", ones), op.integers("window_strides", ones)
    pads = op.integers("padding", (0, 0) * x.rank)
    window = window_over(x.shape, kernel, strides, ones, ones, pads)
    for a, b in zip(window.output, source.shape):
        op.build.same(a, b, "the numbers of windows and of sources")

    def place(i: Shape, tap: Dim) -> Shape:
        return window.source(window.position(i, unflatten(tap, kernel)))

    def choose(tap: Dim, state: Sequence[Tensor], part: int, i: Shape) -> Scalar:
        best, chosen = state[0][i], state[1][i]
        inside = all_of(list(map(within, place(i, tap), x.shape)))
        candidate = when(inside, x[place(i, tap)], best)
        wins = inside & ((chosen < 0) | ~prefers(best, candidate)[0])
        return select(wins, tap, chosen) if part else select(wins, candidate, best)

    initial = [const(0, x.dtype), const(-1, I64)]
    _, taps = _folded(op, window.output, product(kernel), initial, choose)

    def step(y: Tensor, i: Shape) -> tuple:
        target = y[place(i, as_index(taps[i]))]
        return target, combine(target, source[i])[0], taps[i] >= 0

    return op.build.update(op.build.full(x.shape, op.item(start)), window.output, step)


def _halves(op: Op, operands: Sequence[Tensor]) -> tuple[Sequence[Tensor], list[Scalar]]:
    count = len(operands) // 2
    return operands[:count], list(map(op.item, operands[count:]))


def _windowed(op: Op, block: Block, operands: Sequence[Tensor], *lists: tuple) -> Sequence[Tensor]:
    (xs, starts), (kernel, strides, spread, dilations, pads) = _halves(op, operands), lists
    sizes = op.context.common_shape(*xs)
    window = window_over(sizes, op.shape(kernel), strides, spread, dilations, pads)
    combiner = _combiner_of(op, op.scalar_function(block)) if len(xs) == 1 else None
    run = _running(window, sizes) if len(xs) == 1 and set(spread) == {1} else None
    if run and (combiner or not is_nonnegative(_MAX_IN_ORDER - sizes[run[0]])):
        return [_scanned(op, block, combiner, xs[0], starts[0], *run)]
    # As in XLA, the padding adds nothing: an initial value counts once, even if it is no identity.
    pad = partial(spread_out, op, before=window.before, after=window.after, steps=spread)
    xs = [pad(x, identity(combiner, x.dtype) if combiner else v) for x, v in zip(xs, starts)]
    axes = [axis for axis, taps in enumerate(kernel) if taps != 1]

    def place(i: Shape, k: Shape) -> Shape:
        tap = [k[axes.index(axis)] if axis in axes else 0 for axis in range(len(sizes))]
        return window.position(i, tap)

    def exists(i: Shape, k: Shape) -> Scalar:
        rows = zip(window.source(place(i, k)), sizes, spread)
        return all_of([within(at, dilated(n, gap)) & equal(at % gap, 0) for at, n, gap in rows])

    def elements(i: Shape, k: Shape) -> list[Scalar]:
        return [x[place(i, k)] for x in xs]

    extents = tuple(kernel[axis] for axis in axes)
    return _reduced(op, block, window.output, extents, elements, starts, exists)


def _scanned(
    op: Op, block: Block, combiner: str | None, x: Tensor, start: Scalar, axis: int, reverse: bool
) -> Tensor:
    """The total is kept wide, and each result is rounded once."""
    build, start = op.build, cast(start, op.type.held)
    x = build.converted(x, start.dtype)
    if combiner in ("add", "mul"):
        return _started(op, combiner, start, running(build, x, axis, combiner, reverse))
    if combiner:
        totals = accumulated(build, x, axis, partial(apply, combiner), reverse)
        return _started(op, combiner, start, totals)
    combine = op.scalar_function(block, is_wide=True)

    def step(total: Scalar, x: Scalar) -> Scalar:
        return (combine(x, total) if reverse else combine(total, x))[0]

    totals = accumulated(build, build.map(widened, x), axis, step, reverse)
    return op.converted(build.map(lambda total: combine(start, total)[0], totals))


def _started(op: Op, combiner: str, start: Scalar, total: Tensor) -> Tensor:
    if not (isinstance(start, Const) and start.value == identity(combiner, start.dtype)):
        total = op.build.map(partial(apply, combiner, start), total)
    return op.converted(total)


def _running(window: Window, sizes: Shape) -> tuple[int, bool] | None:
    """The axis and whether it runs backwards, if the windows are those of a cumulative sum."""
    rows = list(zip(window.kernel, window.before, window.after))
    axes = [axis for axis, row in enumerate(rows) if row != (1, 0, 0)]
    if len(axes) != 1 or set(window.strides + window.dilations) != {1}:
        return None
    size, row = sizes[axes[0]], rows[axes[0]]
    is_running = row in ((size, size - 1, 0), (size, 0, size - 1))
    return (axes[0], row[1] == 0) if is_running else None


def _reduced(
    op: Op,
    block: Block,
    shape: Shape,
    extents: Shape,
    elements: Elements,
    starts: list[Scalar],
    exists: Callable[[Shape, Shape], Scalar] = lambda i, k: const(True, BOOL),
) -> Sequence[Tensor]:
    """A region may compute in wider types than the operands have."""
    types = [element_type(result.type) for result in op.mlir.results]
    starts = [cast(start, type_.held) for start, type_ in zip(starts, types)]
    combine = op.scalar_function(block)

    def terms(i: Shape, k: Shape) -> list[Scalar]:
        return [cast(x, type_.held) for x, type_ in zip(elements(i, k), types)]

    if len(starts) == 1 and (combiner := _combiner_of(op, combine)):
        total = op.build.reduce(shape, extents, combiner, lambda i, k: terms(i, k)[0])
        return [_started(op, combiner, starts[0], total)]
    if len(starts) == 2 and (combiner := _extreme_of(combine, *starts)):
        totals = _arg_extreme(op, combiner, shape, extents, terms)
        return [
            op.build.map(lambda *best: combine(*starts, *best)[0], *totals),
            op.build.map(lambda *best: combine(*starts, *best)[1], *totals),
        ]

    is_wide = len(starts) == 1  # as XLA adds up a single operand in a tree, which does not drift
    fold = op.scalar_function(block, is_wide)

    def step(counter: Dim, totals: Sequence[Tensor], part: int, i: Shape) -> Scalar:
        k, so_far = unflatten(counter, extents), [total[i] for total in totals]
        return select(exists(i, k), fold(*so_far, *terms(i, k))[part], so_far[part])

    if not is_wide:
        return _folded(op, shape, product(extents), starts, step)
    return [op.converted(*_folded(op, shape, product(extents), [widened(starts[0])], step))]


def _unknown(dtype: np.dtype) -> Scalar:
    return Tensor(dtype, ())[()]


def _combiner_of(op: Op, combine: ScalarFunction) -> str | None:
    """Narrow floats are summed in float32, and rounded once."""
    a, b = _unknown(op.type.held), _unknown(op.type.held)
    (result,), kind = combine(a, b), a.dtype.kind
    for combiner in {"f": ("add", "mul", "max", "min"), "b": ("and", "or")}.get(kind, COMBINERS):
        for plain in (apply(combiner, a, b), apply(combiner, b, a)):
            if result is plain or result is convert(plain, op.type):
                return combiner
    return None


def _extreme_of(combine: ScalarFunction, value: Scalar, position: Scalar) -> str | None:
    """Recognises the region of JAX's argmax and argmin, where NaN and then the first one wins."""
    a, b, i, j = (_unknown(x.dtype) for x in (value, value, position, position))
    for combiner, beats in (("max", a > b), ("min", a < b)):
        wins = beats | is_nan(a)
        wanted = [select(wins, a, b), select(wins | (equal(a, b) & (i < j)), i, j)]
        if combine(a, i, b, j) == wanted and position.dtype.kind in "iu":
            return combiner
    return None


def _arg_extreme(
    op: Op, combiner: str, shape: Shape, extents: Shape, terms: Elements
) -> tuple[Tensor, Tensor]:
    best = op.build.reduce(shape, extents, combiner, lambda i, k: terms(i, k)[0])

    def candidate(i: Shape, k: Shape) -> Scalar:
        x, position = terms(i, k)
        return select(equal(x, best[i]) | is_nan(x), position, identity("min", position.dtype))

    return best, op.build.reduce(shape, extents, "min", candidate)


def _folded(
    op: Op, shape: Shape, count: Dim, starts: Sequence[Scalar], step: Callable[..., Scalar]
) -> Sequence[Tensor]:
    """`count` times over, `step(counter, totals, part, i)` gives each element of each total."""

    def body(counter: Dim, totals: Sequence[Tensor]) -> list[Tensor]:
        parts = range(len(totals))
        return [op.build.compute(shape, partial(step, counter, totals, n)) for n in parts]

    initial = [op.build.full(shape, start) for start in starts]
    return op.build.loop(initial, lambda counter, _: less(counter, count), body)
