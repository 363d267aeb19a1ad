"""Loads a dump or a model, and pairs it with the pipeline that takes it further."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from occ.driver.dumps.dump import read_dump
from occ.driver.dumps.text import is_dump
from occ.driver.dumps.weights_file import WeightsFile
from occ.driver.pipelines.pipeline import Pipeline, Position, pipeline_for
from occ.errors import UsageError, blame
from occ.frontends.common.protocol import Choices, Text
from occ.frontends.detection import detect, open_source
from occ.ir.patterns import PAIRED_PRODUCT
from occ.ir.program import Program
from occ.passes.cpu._pairing import check_pairs
from occ.targets import TargetArch


@dataclass(frozen=True)
class Loaded:
    """A program, and where in which pipeline it stands."""

    program: Program
    pipeline: Pipeline
    position: Position = field(default_factory=Position)
    weights: WeightsFile | None = None
    resumed_from: Path | None = None


def load_source(
    source: Any, target: TargetArch | None, pipeline: Pipeline | None, choices: Choices
) -> Loaded:
    """With no target or pipeline, a dump keeps its own, and a model gets the defaults."""
    if choices.precision not in (None, "f32", "bf16"):
        raise UsageError(f"unknown precision '{choices.precision}'", "f32 or bf16")
    source = open_source(source)
    if isinstance(source, Text) and isinstance(source.text, str) and is_dump(source.text):
        return _resume(source.text, source.path, target, pipeline, choices)
    target = target or TargetArch.detect_host()
    if isinstance(source, Program):
        return Loaded(source, pipeline_for(source.kind, target, pipeline))
    frontend, source = detect(source, choices)
    pipeline = pipeline_for(frontend.kind, target, pipeline)
    program = frontend.translate(source, target, choices)
    program.precision = choices.precision
    return Loaded(program, pipeline)


def _resume(
    text: str, path: Path, target: TargetArch | None, chosen: Pipeline | None, choices: Choices
) -> Loaded:
    if choices.shapes or choices.dims:
        raise UsageError(
            f"{path}: a dump's shapes are settled",
            "give --shape and --dim when compiling the model",
        )
    dump = read_dump(text, path, target, chosen)
    program, pipeline, position = dump.program, dump.pipeline, dump.position
    if choices.precision not in (None, program.precision):
        raise UsageError(
            f"{path}: this dump's precision is {program.precision}",
            "give --precision when compiling the model",
        )
    if (
        chosen is None
        and pipeline.is_builtin
        and not pipeline.accepts(program.kind, program.target)
    ):
        # The dump was made for another device. It can change to a pipeline that starts alike.
        default = pipeline_for(program.kind, program.target)
        if default.stages_before(position) == pipeline.stages_before(position):
            pipeline = default
    if not program.plan and f'"{PAIRED_PRODUCT}"' in text:
        with blame(str(path)):
            check_pairs(program.graph)
    pipeline = pipeline_for(program.kind, program.target, pipeline)
    return Loaded(program, pipeline, position, dump.weights, resumed_from=path)
