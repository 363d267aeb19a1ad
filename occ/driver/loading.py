"""Loads a dump or a model, and pairs it with the pipeline that takes it further."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from occ.driver.dumps.dump import read_dump
from occ.driver.dumps.text import is_dump
from occ.driver.dumps.weights_file import WeightsFile
from occ.driver.entries import translate_entries
from occ.driver.pipelines.pipeline import Pipeline, Position, pipeline_for
from occ.errors import UsageError, blame
from occ.frontends.common.protocol import Choices, Text
from occ.frontends.common.state import keep_state, matched_pairs, settled_sizes
from occ.frontends.detection import detect, open_source
from occ.ir.patterns import BLOCK_PRODUCT, PAIRED_PRODUCT
from occ.ir.program import MODEL, Program
from occ.ir.semantics import F32
from occ.passes.cpu._pairing import check_pairs
from occ.schedule.tuned import read_tuning
from occ.targets import TargetArch

_ROUNDINGS = {"precision": ("f32", "f16", "bf16"), "quantize": ("f16", "bf16", "int8", "int4")}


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
    for option, known in _ROUNDINGS.items():
        if (value := getattr(choices, option)) not in (None, *known):
            raise UsageError(f"unknown {option} '{value}'", ", ".join(known))
    tuning = read_tuning(choices.tuning) if choices.tuning else None
    loaded = _load(source, target, pipeline, choices)
    loaded.program.tuning = tuning
    return loaded


def _load(
    source: Any, target: TargetArch | None, pipeline: Pipeline | None, choices: Choices
) -> Loaded:
    target = target and target.parts[min(len(target.devices), 1)]  # one program is for one device
    path = source if isinstance(source, str | os.PathLike) else None
    source = open_source(source)
    if isinstance(source, Text) and isinstance(source.text, str) and is_dump(source.text):
        return _resume(source.text, source.path, target, pipeline, choices)
    target = target or TargetArch.detect_host()
    if isinstance(source, Program):
        source.precision = choices.precision or source.precision
        source.quantize = choices.quantize or source.quantize
        return Loaded(source, pipeline_for(source.kind, target, pipeline))
    if isinstance(source, Mapping):
        pipeline = pipeline_for(MODEL, target, pipeline)
        program = translate_entries(source, target, choices)
    else:
        frontend, detected = detect(source, choices)
        pipeline = pipeline_for(frontend.kind, target, pipeline)
        program = frontend.translate(detected, target, choices)
    if choices.state:
        if program.kind != MODEL or program.signature.state or program.signature.entries:
            raise UsageError(f"{path or 'the model'}: takes no --state", "leave it out")
        with blame(str(path or "the model")):
            pairs = matched_pairs(program, choices.state)
        if sizes := settled_sizes(program, pairs):
            choices = replace(choices, dims={**choices.dims, **sizes})
            program = frontend.translate(detect(source, choices)[1], target, choices)
        with blame(str(path or "the model")):
            keep_state(program, pairs)
    program.precision, program.quantize = choices.precision, choices.quantize
    return Loaded(program, pipeline)


def for_device(loaded: Loaded, target: TargetArch, pipeline: Pipeline | None) -> Loaded:
    """The same model for one of a Mac's devices, with the pipeline if that is for the device."""
    if loaded.resumed_from:
        raise UsageError(
            f"{loaded.resumed_from}: a dump is for one device, and --target names several",
            "compile the model",
        )
    kind = loaded.program.kind
    chosen = pipeline_for(
        kind, target, pipeline if pipeline and pipeline.accepts(kind, target) else None
    )
    return Loaded(loaded.program.copy_for(target), chosen)


def idle_options(loaded: Loaded) -> list[str]:
    """Once the first stage has run: a note for each option that has changed nothing."""
    program, notes = loaded.program, list(loaded.program.notes)
    if program.tuning and "tuning" not in program.honoured:
        notes.append(f"{program.tuning.path} is ignored: no CPU's schedules were left to choose")
    if loaded.resumed_from:
        return notes
    if program.quantize and "quantize" not in program.honoured:
        notes.append(
            f"--quantize {program.quantize} changes nothing: no large weight could be made narrower"
        )
    if program.precision not in (None, "f32") and "precision" not in program.honoured:
        cause = "no product could use it"
        gpu = program.target.gpu
        has_bf16 = gpu.matrix and "bfloat16" in gpu.matrix.types if gpu else program.target.dot(F32)
        if program.precision == "bf16" and not has_bf16:
            cause = "it has no bfloat16 dot products"
        notes.append(
            f"--precision {program.precision} changes nothing on {program.target.label}: {cause}"
        )
    return notes


def _resume(
    text: str, path: Path, target: TargetArch | None, chosen: Pipeline | None, choices: Choices
) -> Loaded:
    if choices.state:
        raise UsageError(f"{path}: a dump's state is settled", "give --state with the model")
    if choices.shapes or choices.dims:
        raise UsageError(
            f"{path}: a dump's shapes are settled",
            "give --shape and --dim when compiling the model",
        )
    dump = read_dump(text, path, target, chosen)
    program, pipeline, position = dump.program, dump.pipeline, dump.position
    if choices.precision == "f32" and f'"{BLOCK_PRODUCT}"' not in text:
        program.precision = program.precision or "f32"
    for option in _ROUNDINGS:
        if getattr(choices, option) not in (None, recorded := getattr(program, option)):
            raise UsageError(
                f"{path}: this dump's {option} is {recorded or 'as the model has it'}",
                f"give --{option} when compiling the model",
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
