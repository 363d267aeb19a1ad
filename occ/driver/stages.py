"""Runs a pipeline's stages on a program."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from occ.driver.dumps.folder import DumpWriter
from occ.driver.loading import Loaded
from occ.driver.pipelines.pipeline import Position
from occ.driver.pipelines.steps import Step, check_steps, run_steps
from occ.driver.progress import Listener, ignore, reported
from occ.errors import OccError, UsageError
from occ.schedule.kernels import ScheduleError


def run_stages(
    loaded: Loaded,
    stop_after: str | None = None,
    listener: Listener = ignore,
    dumps: DumpWriter | None = None,
    separately: bool = False,
) -> Position:
    """Takes the program from where it stands to the end of a stage, by default the last.

    Neighbouring upstream passes share one pass manager, unless they are wanted `separately`.
    """
    pipeline, start = loaded.pipeline, loaded.position
    end = Position(pipeline.stage_index(stop_after) + 1 if stop_after else len(pipeline.stages))
    if end < start:
        raise UsageError(f"this dump is already past stage '{stop_after}'")
    stages = list(enumerate(pipeline.stages))[start.stage : end.stage]
    check_steps([step for _, stage in stages for step in stage.steps], pipeline.name)
    for index, stage in stages:
        done = start.steps if index == start.stage else 0
        with reported(listener, stage.name):
            for batch in _batches(stage.steps[done:], separately):
                with reported(listener, stage.name, ",".join(step.name for step in batch)):
                    _run(batch, loaded)
                done += len(batch)
                if dumps:
                    dumps.after_pass(Position(index, done))
            if dumps:
                with reported(listener, stage.name, "(dump)"):
                    dumps.after_stage(index)
    return end


def _run(steps: Sequence[Step], loaded: Loaded) -> None:
    try:
        run_steps(steps, loaded.program)
    except ScheduleError as error:
        place = f"{loaded.resumed_from}: " if loaded.resumed_from else ""
        raise OccError(place + error.message, error.hint) from None


def _batches(steps: Sequence[Step], separately: bool) -> Iterator[list[Step]]:
    for alone, run in groupby(steps, lambda step: separately or step.is_python):
        batch = list(run)
        yield from ([step] for step in batch) if alone else [batch]
