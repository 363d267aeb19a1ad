"""Emits a kernel: picks a shape for each stage, and runs several under their shared loops."""

from collections.abc import Sequence
from itertools import groupby

from occ.codegen.common.code import Code
from occ.codegen.cpu.contraction import dot_of, emit_contraction
from occ.codegen.cpu.maps import emit_map
from occ.codegen.cpu.plain import emit_elements, emit_plain
from occ.codegen.cpu.rows import emit_row_reduction
from occ.codegen.cpu.tile import lane_strides
from occ.codegen.cpu.unrolled import block_periods, emit_unrolled
from occ.codegen.cpu.window import emit_window
from occ.ir import index
from occ.ir.graph import Compute
from occ.ir.index import Dim, Expr, Shape
from occ.ir.patterns import (
    Contraction,
    can_be_tail,
    contraction_of,
    estimate,
    extents,
    match_contraction,
    shared_axes,
)
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Scalar, Tensor
from occ.schedule import blocking
from occ.schedule.nest import Nest, normalised

_TILES_PER_BLOCK = 8  # how many register tiles of rows fused contractions take at a time


def emit_kernel(code: Code, stages: Sequence[Compute]) -> None:
    steps = _with_tails(stages)
    if len(steps) == 1:
        emit_nest(code, Nest.of(*steps[0]))
    else:
        _emit_fused(code, stages, steps)


def emit_nest(code: Code, nest: Nest) -> None:
    if 0 in extents(nest.axes) or nest.depth == 0:
        emit_plain(code, nest)
        return
    if periods := block_periods(nest):
        emit_unrolled(code, nest, periods)
        return
    nest = normalised(code, nest)
    if (reduction := nest.reduction) is None:
        emit_map(code, nest)
        return
    column = nest.axes[-1] if nest.axes and reduction.axes else 0
    found = match_contraction(nest.axes, column, reduction.term, reduction.combiner)
    # The lanes go along whichever loop steps through more of the operands contiguously.
    across = _contiguity(code, reduction.term, nest.axes)
    along = _contiguity(code, reduction.term, reduction.axes)
    if found and (_suits_tiles(code, found, across, along) or dot_of(code, nest, found)):
        emit_contraction(code, nest, found)
    elif along > across:
        emit_row_reduction(code, nest)
    elif across:
        emit_window(code, nest)
    else:
        emit_elements(code, nest)


def _suits_tiles(code: Code, found: Contraction, across: float, along: float) -> bool:
    """Even a few columns in a vector beat gathering the right operand along the reduction."""
    return 0 < across >= along or (along < 1 / 4 and _is_dense(code, found.right, found.column))


def _is_dense(code: Code, x: Scalar, axis: index.Var) -> bool:
    return lane_strides(code, [x], axis, code.lanes(x.dtype)) <= {0, 1}


def _contiguity(code: Code, term: Scalar, axes: Sequence[index.Var]) -> float:
    """How well the innermost of `axes` fills vectors, from 0 for not at all to 1."""
    lanes = code.lanes(term.dtype)
    filled = min(estimate(axes[-1].extent), lanes) if axes else 0
    if filled < min(3, lanes):
        return 0
    gathers = lane_strides(code, [term], axes[-1], lanes) - {0, 1}
    return filled / lanes / (1 + 4 * len(gathers))


def _with_tails(stages: Sequence[Compute]) -> list[tuple[Compute, Compute | None]]:
    """Pairs each reduction with the map that alone reads it, if it can be the tail."""
    tails: dict[Compute, Compute] = {}
    for stage in stages:
        users = [user for user in stages if stage.result in user.reads()]
        if stage.reduction and len(users) == 1 and can_be_tail(stage, users[0]):
            tails[users[0]] = stage
    return [
        (tails[stage], stage) if stage in tails else (stage, None)
        for stage in stages
        if stage not in tails.values()
    ]


def _emit_fused(
    code: Code, stages: Sequence[Compute], steps: Sequence[tuple[Compute, Compute | None]]
) -> None:
    """A task takes one row through every step, or a block of rows if there are contractions."""
    shared = dict(zip((stage.result for stage in stages), shared_axes(stages)))
    last = stages[-1].result
    outer = [last.shape[axis] for axis in shared[last]]
    products = [(s, c) for s, _ in steps if (c := contraction_of(s))]
    is_blocked = bool(outer and products) and all(
        s.axes[shared[s.result][-1]] in c.rows for s, c in products
    )
    length = outer.pop() if is_blocked else 1
    block = _block_rows(code, length)
    scratch = _scratch(steps, shared, block if is_blocked else None)

    nests = [Nest.of(*step) for step in steps]
    shape = (*outer, index.ceildiv(length, block))
    rows = index.product([*outer, length])
    work = index.total(
        [n.work(code, index.product(extents(n.axes)) // rows * block) for n in nests]
    )
    with code.tasks(index.product(shape), work, list(dict.fromkeys(scratch.values()))) as task:
        *position, part = code.unflatten(task, shape)
        size: Dim = block
        if isinstance(length, Expr):
            first, size = (
                part * block,
                code.new_symbol(code.index(index.minimum(block, length - part * block))),
            )
        else:
            # The last block overlaps the one before, and stores the same values there.
            first = code.let(index.minimum(part * block, length - block), length - block + 1)

        def localised(load: Load) -> Scalar:
            if load.tensor not in scratch:
                return load
            axes = shared[load.tensor]
            indices = [
                x - first if is_blocked and i == axes[-1] else 0 if i in axes else x
                for i, x in enumerate(load.indices)
            ]
            return scratch[load.tensor][indices]

        def emit_step(stage: Compute, nest: Nest, row: Dim, is_looped: bool) -> None:
            axes = [stage.axes[axis] for axis in shared[stage.result]]
            if is_blocked and isinstance(axis := axes[-1], index.Var):
                nest = nest.respanned([axis], [row] if is_looped else [], [first + row])
            with code.scope():
                emit_nest(code, nest.rewritten(Rewriter(zip(axes, position), localised)))

        # Between contractions, a row goes through all the steps while it is in the nearest cache.
        for is_product, run in groupby(zip(steps, nests), lambda x: bool(contraction_of(x[0][0]))):
            if is_product:
                for (stage, _), nest in run:
                    emit_step(stage, nest, code.new_var(size), is_looped=True)
            else:
                with code.loop(size) as row:
                    for (stage, _), nest in run:
                        emit_step(stage, nest, row.index, is_looped=False)


def _block_rows(code: Code, length: Dim) -> int:
    most = _TILES_PER_BLOCK * blocking.tile_rows(code.target, code.target.tile_vectors)
    return most if isinstance(length, Expr) else -(-length // -(-length // most))


def _scratch(
    steps: Sequence[tuple[Compute, Compute | None]],
    shared: dict[Tensor, tuple[int, ...]],
    block: int | None,
) -> dict[Tensor, Tensor]:
    """A task's part of each intermediate result. A map overwrites an operand that it outlives."""
    scratch: dict[Tensor, Tensor] = {}
    for number, (stage, tail) in enumerate(steps[:-1]):
        result, axes = (tail or stage).result, shared[stage.result]
        shape: Shape = tuple(
            block if block and axis == axes[-1] else 1 if axis in axes else extent
            for axis, extent in enumerate(result.shape)
        )
        scratch[result] = Tensor(result.dtype, shape)
        needed = {t for step in steps[number + 1 :] for s in step if s for t in s.reads()}
        for tensor in stage.reads() if not stage.reduction else ():
            old = scratch.get(tensor)
            fits = old and (old.dtype, old.shape) == (result.dtype, shape)
            is_aligned = all(x.indices == stage.axes for x in stage.loads if x.tensor is tensor)
            if fits and is_aligned and tensor not in needed:
                scratch[result] = scratch[tensor]
    return scratch
