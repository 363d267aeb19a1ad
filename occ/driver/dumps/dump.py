"""A dump: a program's MLIR, with all that resuming from it needs in the module's attributes."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from occ.abi.signature import EntrySpec, MemoryPlan, Signature, StateSpec, TensorSpec
from occ.driver.dumps.schedules import forget_choices, recover_choices
from occ.driver.dumps.text import dump_version, find_weights
from occ.driver.dumps.weights_file import WeightsFile, read_weights
from occ.driver.pipelines.pipeline import Pipeline, Position, load_pipeline, parse_pipeline
from occ.driver.pipelines.steps import PassFailure, diagnosis
from occ.errors import OccError, UsageError
from occ.ir import mlir
from occ.ir.mlir import ir
from occ.ir.program import GENERATION, Program
from occ.ir.weights import Weight
from occ.targets import TargetArch

VERSION = 2
_KEYS = (
    "dump_version",
    "kernels",
    "on_cpu",
    "pipeline",
    "plan",
    "precision",
    "quantize",
    "signature",
    "stage",
    "target",
    "weights",
)
_OPTIONAL_FIELDS = ("state", "entries", "written", "labels")


@dataclass(frozen=True)
class Dump:
    """A dump that has been read back."""

    program: Program
    pipeline: Pipeline
    position: Position
    weights: WeightsFile | None


def print_module(module: mlir.Module) -> str:
    try:
        module.operation.verify()
    except ir.MLIRError as error:
        raise PassFailure(f"the IR is invalid: {diagnosis(error)}") from None
    # Names do not survive parsing. Without them, the LLVM dump is the same after a resume.
    is_named = not any(op.operation.name == "llvm.func" for op in module.body.operations)
    return module.operation.get_asm(assume_verified=True, use_name_loc_as_prefix=is_named)


def weights_record(file: WeightsFile, weights: Mapping[str, Weight]) -> dict[str, Any]:
    record: dict[str, Any] = {"file": file.path.name, "sha256": file.digest}
    names = file.find(weights) or {}
    if any(name != stored for name, stored in names.items()):
        record["names"] = names
    return record


def print_dump(
    module: mlir.Module,
    program: Program,
    pipeline: Pipeline,
    position: Position,
    weights: Mapping[str, Any] | None,
) -> str:
    record = {
        "dump_version": VERSION,
        "kernels": program.kernels if program.plan else None,
        "on_cpu": program.on_cpu or None,
        "pipeline": {"name": pipeline.name} if pipeline.is_builtin else {"text": pipeline.text},
        "plan": program.plan and _plan_record(program.plan),
        "precision": program.precision,
        "quantize": program.quantize,
        "signature": _signature_record(program.signature),
        "stage": _describe(pipeline, position),
        "target": program.target.spelling,
        "weights": weights,
    }
    attributes = module.operation.attributes
    with module.context:
        for key, value in record.items():
            if value is not None:
                attributes[f"occ.{key}"] = mlir.to_attribute(value)
    try:
        return print_module(module)
    finally:
        _take_record(module)


def read_dump(text: str, path: Path, target: TargetArch | None, pipeline: Pipeline | None) -> Dump:
    """`target` and `pipeline`, where given, stand in for those that the dump records."""
    version = dump_version(text) or VERSION
    if version > VERSION:
        raise OccError(f"{path}: dump format {version} needs a newer occ; this one reads {VERSION}")
    module = _parse(text, path)
    try:
        record = _take_record(module)
        pipeline = pipeline or _pipeline(record["pipeline"], path)
        if pipeline.is_builtin and record["pipeline"] == {"name": pipeline.name}:
            record["stage"] = _renumbered(pipeline, record["stage"])
        position = _position(pipeline, record["stage"], path)
        plan = _plan(record["plan"]) if "plan" in record else None
        recorded = TargetArch.named(record["target"])
        stored = _weights(record["weights"], path) if "weights" in record else None
        weights = _named(stored, record["weights"].get("names")) if stored else {}
        signature = _signature(record["signature"])
        program = Program(
            module,
            signature,
            target or recorded,
            weights,
            plan,
            record.get("precision"),
            record.get("kernels", 0),
            quantize=record.get("quantize"),
            on_cpu=record.get("on_cpu", ()),
            generation=weights.pop(GENERATION, None),
        )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise OccError(f"{path}: the module's occ.* attributes are damaged ({error})") from None
    if plan and program.target != recorded:
        raise UsageError(
            f"{path}: this dump is already tiled for {recorded.spelling}",
            "the first stage's dump, or `occ compile` with no --target",
        )
    if plan and (missing := [name for name in plan.weights if name not in weights]):
        raise OccError(f"{path}: the weights file has no weight '{missing[0]}'")
    if program.target != recorded:
        forget_choices(module)
    if version == 1 and not plan and _has_laid_out(pipeline, position):
        recover_choices(program.graph)
    return Dump(program, pipeline, position, stored)


def _has_laid_out(pipeline: Pipeline, position: Position) -> bool:
    done = [step for stage in pipeline.stages[: position.stage] for step in stage.steps]
    if position.steps:
        done += pipeline.stages[position.stage].steps[: position.steps]
    return any(step.name in ("winograd", "pack-operands") for step in done)


def _parse(text: str, path: Path) -> mlir.Module:
    context = mlir.new_context()
    context.allow_unregistered_dialects = '"air.' in text  # in the dump before the first pass
    try:
        return ir.Module.parse(text, context)
    except ir.MLIRError as error:
        place = re.search(r'":(\d+:\d+)', str(error))
        raise OccError(f"{path}{':' + place[1] if place else ''}: {diagnosis(error)}") from None


def _describe(pipeline: Pipeline, position: Position) -> dict[str, Any]:
    if position.steps:
        stage = pipeline.stages[position.stage]
        last = stage.steps[position.steps - 1].name
        return {"name": stage.name, "passes_run": position.steps, "last_pass": last}
    if position.stage:
        return {"name": pipeline.stages[position.stage - 1].name}
    return {"name": pipeline.stages[0].name, "passes_run": 0}


def _renumbered(pipeline: Pipeline, stage: Mapping[str, Any]) -> Mapping[str, Any]:
    """A pipeline that comes with occ gains and loses passes from one release to the next."""
    steps = pipeline.stages[pipeline.stage_index(stage["name"])].steps
    numbers = [k for k, step in enumerate(steps, 1) if step.name == stage.get("last_pass")]
    if not numbers:
        return stage
    return {**stage, "passes_run": min(numbers, key=lambda k: abs(k - stage["passes_run"]))}


def _position(pipeline: Pipeline, stage: Mapping[str, Any], path: Path) -> Position:
    index = pipeline.stage_index(stage["name"])
    if "passes_run" not in stage:
        return Position(index + 1)
    position = Position(index, stage["passes_run"])
    in_stage = 0 <= position.steps <= len(pipeline.stages[index].steps)
    if position != Position() and not (in_stage and _describe(pipeline, position) == stage):
        raise UsageError(
            f"{path}: this dump was made after '{stage.get('last_pass')}', which is not pass"
            f" {position.steps} of stage '{stage['name']}' in pipeline '{pipeline.name}'",
            "resume from a dump that ends a stage",
        )
    return position


def _pipeline(entry: Mapping[str, str], path: Path) -> Pipeline:
    if "text" in entry:
        return parse_pipeline(entry["text"], f"the pipeline in {path}")
    return load_pipeline(entry["name"])


def _plan_record(plan: MemoryPlan) -> dict[str, Any]:
    return {k: x for k, x in asdict(plan).items() if x or k not in ("launches", "on_cpu")}


def _plan(entry: Mapping[str, Any]) -> MemoryPlan:
    plan = MemoryPlan(**entry)
    if min(plan.arena_bytes, plan.slots, plan.sizes) < 0:
        raise ValueError("the plan has a negative size")
    return plan


def _signature_record(signature: Signature) -> dict[str, Any]:
    def stated(fields: list[tuple[str, Any]]) -> dict[str, Any]:
        return {k: x for k, x in fields if x or k not in _OPTIONAL_FIELDS}

    return asdict(signature, dict_factory=stated)


def _signature(entry: Mapping[str, Any]) -> Signature:
    def specs(kind: type, key: str) -> tuple:
        return tuple(kind(**fields) for fields in entry.get(key, ()))

    inputs, outputs = (tuple(TensorSpec(**x) for x in entry[key]) for key in ("inputs", "outputs"))
    state, entries = specs(StateSpec, "state"), specs(EntrySpec, "entries")
    signature = Signature(inputs, outputs, state, entries, entry.get("written", ()))
    *_, (taken, returned) = signature.entry_ranges().values()
    starts = signature.state_inputs.start, signature.written_outputs.start
    if (taken.stop, returned.stop) != starts or min(starts) < 0:
        raise ValueError("the signature's counts do not add up")
    if not all(x.axis < len(inputs[k].shape) for k, x in zip(signature.state_inputs, state)):
        raise ValueError("a state has no such axis")
    return signature


def _weights(entry: Mapping[str, str], dump: Path) -> WeightsFile:
    path = dump.with_name(entry["file"])
    path = find_weights(path, entry["sha256"])
    if not path.is_file():
        raise OccError(f"{dump}: its weights file {path} is missing", "copy it beside the dump")
    return read_weights(path, entry["sha256"])


def _named(file: WeightsFile, names: Mapping[str, str] | None) -> dict[str, Weight]:
    pairs = names.items() if names else zip(file.weights, file.weights)
    return {name: replace(file.weights[stored], name=name) for name, stored in pairs}


def _take_record(module: mlir.Module) -> dict[str, Any]:
    attributes, record = module.operation.attributes, {}
    for key in _KEYS:
        if f"occ.{key}" in attributes:
            record[key] = mlir.from_attribute(attributes[f"occ.{key}"])
            del attributes[f"occ.{key}"]
    return record
