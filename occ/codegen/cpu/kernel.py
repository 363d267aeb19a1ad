"""Emits a kernel as its schedule says: one loop nest, or several under their shared loops."""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

from occ.codegen.common.code import Code
from occ.codegen.cpu.contraction import emit_contraction
from occ.codegen.cpu.maps import emit_flat, emit_interleaving, emit_map, emit_short_rows
from occ.codegen.cpu.plain import emit_elements, emit_plain
from occ.codegen.cpu.rows import emit_row_reduction
from occ.codegen.cpu.transposing import emit_transposing_map
from occ.codegen.cpu.unrolled import emit_unrolled
from occ.codegen.cpu.window import emit_window
from occ.ir import index
from occ.ir.graph import Compute, Kernel, Schedule
from occ.ir.index import Dim
from occ.ir.patterns import extents
from occ.schedule.fusion import Fusion, Step, Task, steps_of
from occ.schedule.nest import Nest, normalised


def emit_kernel(code: Code, node: Kernel | Compute) -> None:
    stages = node.stages if isinstance(node, Kernel) else (node,)
    if len(steps := steps_of(stages)) == 1:
        _emit_nest(code, steps[0].nest, steps[0].stage.schedule)
    else:
        _emit_fused(code, Fusion(stages), **node.schedule)


def _emit_nest(code: Code, nest: Nest, schedule: Schedule) -> None:
    fields = dict(schedule)
    if (kind := fields.pop("kind")) not in ("plain", "unrolled"):
        nest = normalised(code, nest)
    _EMITTERS[kind](code, nest, **fields)


def _emit_parts(code: Code, nest: Nest, *, ends: Sequence[int], parts: Sequence[Schedule]) -> None:
    for (start, end), schedule in zip(pairwise(ends), parts):
        with code.scope():
            _emit_nest(code, nest.part(code, start, end), schedule)


# By a schedule's kind. Its other fields are the function's keyword arguments.
_EMITTERS: dict[str, Callable[..., None]] = {
    "contraction": emit_contraction,
    "elements": emit_elements,
    "flat": emit_flat,
    "interleave": emit_interleaving,
    "map": emit_map,
    "parts": _emit_parts,
    "plain": emit_plain,
    "row": emit_row_reduction,
    "short_rows": emit_short_rows,
    "transpose": emit_transposing_map,
    "unrolled": emit_unrolled,
    "window": emit_window,
}


def _emit_fused(code: Code, fusion: Fusion, *, rows: int = 1, skip_masked: bool = False) -> None:
    scratch, height = fusion.scratch(rows), index.product([*fusion.outer, fusion.length])
    nests = [step.nest for step in fusion.steps]
    work = index.total(
        [n.work(code, index.product(extents(n.axes)) // height * rows) for n in nests]
    )
    count = index.product(fusion.grid(rows))
    with code.tasks(count, work, list(dict.fromkeys(scratch.values()))) as number:
        task = Task(code, fusion, rows, scratch, number, skip_masked)

        def emit_step(step: Step, row: Dim) -> None:
            with code.scope():
                _emit_nest(code, task.nest(step, row), step.stage.schedule)

        # Between contractions, a row goes through all the steps while it is in the nearest cache.
        for is_product, steps in groupby(fusion.steps, lambda step: step.is_product):
            if is_product:
                for step in steps:
                    emit_step(step, code.new_var(task.size))
            else:
                with code.loop(task.size, name="row") as row:
                    for step in steps:
                        emit_step(step, row.index)
