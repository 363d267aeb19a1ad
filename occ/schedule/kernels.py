"""Gives each kernel a whole schedule. What it has already is checked and kept."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from occ.errors import OccError
from occ.ir import index
from occ.ir.graph import Compute, Graph, Kernel, Node, Schedule, Update
from occ.ir.outline import outline
from occ.ir.patterns import extents, is_reshape, varying
from occ.schedule import tuning
from occ.schedule.choices import Choices, ImpossibleSchedule
from occ.schedule.contraction import tile_rows
from occ.schedule.fusion import Fusion, Step, Task, steps_of
from occ.schedule.maps import choose_map, choose_update
from occ.schedule.nest import Nest, normalised
from occ.schedule.reductions import choose_reduction
from occ.schedule.site import Site
from occ.targets import TargetArch

N = TypeVar("N", bound=Kernel | Compute | Update)

_MAX_FUSED_BLOCK = 1024  # rows, each with scratch memory of its own
_MAX_UNROLLED_BLOCK = 256  # elements, each with code of its own


class ScheduleError(OccError):
    """Names the kernel. The driver adds the file that was edited."""


def schedule_graph(graph: Graph, target: TargetArch) -> None:
    """Leaves out reshapes, which seldom need a kernel."""
    known: dict[tuple, Sequence[Schedule]] = {}
    for scope in graph.scopes():
        for number, node in enumerate(scope.nodes):
            if isinstance(node, Kernel | Compute | Update) and not is_reshape(node):
                if (key := outline(node).key) not in known:
                    known[key] = _schedules(node, target)
                scope.nodes[number] = _with_schedules(node, known[key])


def scheduled(node: N, target: TargetArch, changes: Sequence[Schedule] = ()) -> N:
    return _with_schedules(node, schedules_of(node, target, changes))


def schedules_of(node: N, target: TargetArch, changes: Sequence[Schedule] = ()) -> list[Schedule]:
    """`changes` set fields of the node's own schedule, and then of its stages'."""
    parts: Sequence[Node] = (node, *node.stages) if isinstance(node, Kernel) else (node,)
    if changes and len(changes) != len(parts):
        raise refused(node, ImpossibleSchedule(f"it takes {len(parts)} sets of fields"))
    given = [{**part.schedule, **change} for part, change in zip(parts, changes)]
    return _schedules(_with_schedules(node, given) if changes else node, target)


def _with_schedules(node: N, schedules: Sequence[Schedule]) -> N:
    own, *others = schedules
    if isinstance(node, Kernel):
        stages = tuple(replace(stage, schedule=s) for stage, s in zip(node.stages, others))
        return replace(node, schedule=own, stages=stages)
    return replace(node, schedule=own)


def _schedules(node: Kernel | Compute | Update, target: TargetArch) -> list[Schedule]:
    """The node's own schedule, and then those of its stages."""
    site, choices = Site(target), Choices(node.schedule)
    try:
        if isinstance(node, Compute):
            return [_of_step(site, node, Nest.of(node))]
        if isinstance(node, Update):
            choose_update(choices, node)
            return [choices.schedule()]
        if len(steps := steps_of(node.stages)) == 1:
            nests = {steps[0]: steps[0].nest}
        else:
            nests = _fused_nests(choices, site, Fusion(node.stages))
        chosen = {step.stage: _of_step(site, step.stage, nest) for step, nest in nests.items()}
        return [choices.schedule(), *(chosen.get(stage, {}) for stage in node.stages)]
    except ImpossibleSchedule as error:
        raise refused(node, error) from None


def refused(node: Kernel | Compute | Update, error: ImpossibleSchedule) -> ScheduleError:
    kernel = f"kernel '{node.name}'" if isinstance(node, Kernel) else "the kernel"
    source = f" of '{node.sources[0]}'" if node.sources else ""
    return ScheduleError(
        f"{kernel}{source} has an impossible schedule: {error}",
        "delete that field from occ.schedule, and occ will choose it",
    )


def _fused_nests(choices: Choices, site: Site, fusion: Fusion) -> dict[Step, Nest]:
    block, length, target = 1, fusion.length, site.target
    if fusion.is_blocked:
        block = tuning.TILES_PER_FUSED_BLOCK * tile_rows(target, target.tile_vectors)
        limit = _MAX_FUSED_BLOCK
        if isinstance(length, int):
            block, limit = -(-length // -(-length // block)), min(length, limit)
        block = choices.take("rows", block, range(1, limit + 1))
    skips_masked = bool(fusion.mask) and choices.take_flag("skip_masked", True)
    site.in_task = True
    number = site.new_var(index.product(fusion.grid(block)))
    task = Task(site, fusion, block, fusion.scratch(block), number, skips_masked)
    return {step: task.nest(step, site.new_var(task.size)) for step in fusion.steps}


def _of_step(site: Site, stage: Compute, nest: Nest) -> Schedule:
    choices = Choices(stage.schedule)
    can_unroll = not (nest.reduction or site.in_task) and len(nest.axes) > 1
    if 0 in extents(nest.axes) or nest.depth == 0:
        return {"kind": "plain"}
    if can_unroll and stage.schedule.get("kind") == "unrolled":
        _choose_block(choices, stage)
    elif (nest := normalised(site, nest)).reduction:
        choose_reduction(choices, site, nest, nest.reduction)
    else:
        choose_map(choices, site, nest, ["unrolled"] * can_unroll)
    return choices.schedule()


def _choose_block(choices: Choices, stage: Compute) -> None:
    """Only a pass or a user asks for this kind. The innermost loop is left to the lanes."""
    choices["kind"] = "unrolled"
    outer = varying(stage.axes)[:-1]
    limits = [range(1, _MAX_UNROLLED_BLOCK + 1 if axis in outer else 2) for axis in stage.axes]
    block = choices.take_each("block", [1] * len(limits), limits)
    if (size := math.prod(block)) > _MAX_UNROLLED_BLOCK:
        raise choices.refusal("block", f"it has {size} elements, over {_MAX_UNROLLED_BLOCK}")
