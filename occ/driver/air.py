"""What the driver does differently for a GPU program, in AIR or in the gpu dialect."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from occ.driver.pipelines.pipeline import Pipeline, Position, load_pipeline
from occ.errors import UsageError
from occ.frontends.air.tokens import has_gpu_operations
from occ.ir.program import Program
from occ.targets import TargetArch

if TYPE_CHECKING:
    from occ.driver.dumps.dump import Dump
    from occ.driver.loading import Choices

MARK = "occ.gpu_program"  # on the module; holds the stem that its dumps are named after
_PIPELINES = ("air", "air-cpu")
_SHARED_STAGES = Position(2)  # up to here the two pipelines are the same, whatever the target


def has_gpu_code(text: str) -> bool:
    return has_gpu_operations(text)


def is_gpu_program(program: Program) -> bool:
    return MARK in getattr(getattr(program.code, "operation", None), "attributes", ())


def load(text: str, path: Path, target: TargetArch, choices: Choices) -> Program:
    from occ.frontends.air import frontend
    from occ.ir.mlir import ir

    if choices.precision not in (None, "f32"):
        raise UsageError(f"{path}: a GPU program computes in the types that it is written with")
    program = frontend.load(text, path, target, choices.shapes, choices.dims, choices.entry)
    stem = path.stem.encode(errors="replace").decode()
    program.module.operation.attributes[MARK] = ir.StringAttr.get(stem, program.module.context)
    return program


def pipeline_for(target: TargetArch, chosen: Pipeline | None = None) -> Pipeline:
    if chosen and chosen.is_builtin and chosen.name not in _PIPELINES:
        raise UsageError(f"pipeline '{chosen.name}' is for models, and this is a GPU program")
    return chosen or load_pipeline("air" if target.gpu else "air-cpu")


def resumed_pipeline(dump: Dump) -> Pipeline:
    """An early dump may go on to a CPU or to any GPU, whichever it was made for."""
    if not is_gpu_program(dump.program):
        refuse_gpu(dump.program.target, dump.pipeline)
    elif dump.pipeline.name in _PIPELINES and dump.position <= _SHARED_STAGES:
        return pipeline_for(dump.program.target)
    return dump.pipeline


def dump_prefix(program: Program) -> str:
    """aircc names its dumps after the input."""
    if not is_gpu_program(program):
        return ""
    stem = getattr(program.module.operation.attributes[MARK], "value", "gpu")
    return re.sub(r"[/\0]", "_", f"{stem}_")


def refuse_gpu(target: TargetArch, pipeline: Pipeline | None) -> None:
    """For a model."""
    cause = "is for programs in the air or gpu dialect, and this is neither"
    if target.gpu:
        raise UsageError(f"{target.gpu.name} {cause}", "a CPU as the --target")
    if pipeline and pipeline.name in _PIPELINES:
        raise UsageError(f"pipeline '{pipeline.name}' {cause}")
