"""The LLVM module that describes a model to the C runtime (c/model.h) and defines its C API."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from occ.abi import binary
from occ.abi.element_types import element_type
from occ.abi.metadata import Metadata, describe_shape
from occ.abi.signature import STARTER, TensorSpec
from occ.backend.artifact import Artifact, variant_symbol
from occ.backend.llvm_text import quoted
from occ.backend.modules import MAIN
from occ.ir.messages import shown
from occ.ir.weights import segment_starts
from occ.targets import TargetArch, tables

API = (
    *("create", "run", "error", "destroy", "signature", "call", "reset", "rewind", "generation"),
    *("time_launches", "launch_sites"),
)
WEIGHTS_SYMBOL = "occ_weight_data"

_DEVICE = "@occ_gpu"
_SEEDED_DRAW = "call i64 @occ_finished_runs("

_API_DEFINITIONS = """
declare ptr @occ_new_context(ptr, i32)
declare i32 @occ_execute(ptr, i32, ptr, ptr)
declare ptr @occ_last_message(ptr)
declare void @occ_free_context(ptr)

define ptr @{name}_create(i32 %threads) nounwind {{
  %context = tail call ptr @occ_new_context({model}, i32 %threads)
  ret ptr %context
}}
define i32 @{name}_run(ptr %context, ptr %inputs, ptr %outputs) nounwind {{
  %status = tail call i32 @occ_execute(ptr %context, i32 0, ptr %inputs, ptr %outputs)
  ret i32 %status
}}
define ptr @{name}_error(ptr %context) nounwind {{
  %message = tail call ptr @occ_last_message(ptr %context)
  ret ptr %message
}}
define void @{name}_destroy(ptr %context) nounwind {{
  tail call void @occ_free_context(ptr %context)
  ret void
}}
define ptr @{name}_signature() nounwind {{
  ret {signature}
}}
"""
_ENTRY_DEFINITIONS = """
declare void @occ_start_over(ptr)
declare i32 @occ_go_back(ptr, i64)

define i32 @{name}_call(ptr %context, i32 %entry, ptr %inputs, ptr %outputs) nounwind {{
  %status = tail call i32 @occ_execute(ptr %context, i32 %entry, ptr %inputs, ptr %outputs)
  ret i32 %status
}}
define void @{name}_reset(ptr %context) nounwind {{
  tail call void @occ_start_over(ptr %context)
  ret void
}}
define i32 @{name}_rewind(ptr %context, i64 %length) nounwind {{
  %status = tail call i32 @occ_go_back(ptr %context, i64 %length)
  ret i32 %status
}}
"""
# For `occ profile`, and in no header.
_DEVICE_DEFINITIONS = """
{device} = external hidden constant [0 x i8]
declare i64 @occ_time_launches(ptr, ptr)

define i64 @{name}_time_launches(ptr %context, ptr %rows) nounwind {{
  %count = tail call i64 @occ_time_launches(ptr %context, ptr %rows)
  ret i64 %count
}}
define ptr @{name}_launch_sites() nounwind {{
  ret {sites}
}}
"""


@dataclass(frozen=True)
class WeightsLayout:
    offsets: Sequence[int]  # of each variant's weights
    size: int
    header: bytes = b""  # of the weights file
    file_name: str | None = None  # to map at run time; otherwise they are at WEIGHTS_SYMBOL


@dataclass(frozen=True)
class _Symbol:
    name: str


_Field = int | str | bytes | _Symbol | None


class _Constants:
    """Lays Python values out as C data: an integer is an int64_t, anything else a pointer."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def record(self, *fields: _Field) -> _Symbol:
        operands = [self.operand(field) for field in fields]
        types = ", ".join(operand.split()[0] for operand in operands)
        return self._define(f"{{{types}}} {{{', '.join(operands)}}}, align 8")

    def table(self, rows: Sequence[Sequence[_Field]]) -> tuple[int, _Symbol]:
        return len(rows), self.record(*(field for row in rows for field in row))

    def string(self, text: str | bytes, section: str | None = None) -> _Symbol:
        data = (text.encode(errors="surrogateescape") if isinstance(text, str) else text) + b"\0"
        place = f", section {quoted(section)}" if section else ""
        return self._define(f"[{len(data)} x i8] c{quoted(data)}{place}, align 1")

    def operand(self, field: _Field) -> str:
        if isinstance(field, str | bytes):
            field = self.string(field)
        if isinstance(field, _Symbol):
            return f"ptr {field.name}"
        return "ptr null" if field is None else f"i64 {field}"

    def _define(self, value: str) -> _Symbol:
        symbol = _Symbol(f"@occ.constant.{len(self.lines)}")
        self.lines.append(f"{symbol.name} = private constant {value}")
        return symbol


def descriptor_module(artifact: Artifact, weights: WeightsLayout) -> str:
    signature, variants, constants = artifact.signature, artifact.variants, _Constants()
    symbols = signature.symbols
    mains = [f"@{variant_symbol(MAIN, index)}" for index in range(len(variants))]

    def tensor(spec: TensorSpec, dims: _Symbol | None) -> Sequence[_Field]:
        element = element_type(spec.dtype)
        names = shown(spec.name), element.name, shown(describe_shape(spec.shape))
        return *names, spec.dtype, element.size, len(spec.shape), dims

    def input_tensor(spec: TensorSpec) -> Sequence[_Field]:
        dims = (-1 - symbols.index(dim) if isinstance(dim, str) else dim for dim in spec.shape)
        return tensor(spec, constants.record(*dims))

    def variant(index: int) -> Sequence[_Field]:
        target, plan = variants[index].target, variants[index].plan
        return (
            _Symbol(mains[index]),
            target.name,
            *constants.table(_requirements(artifact.variants[index])),
            *(plan.arena_bytes, plan.slots, max(plan.sizes, len(symbols)), weights.offsets[index]),
            constants.record(*plan.messages),
            _Symbol(_DEVICE) if artifact.has_device else None,
            len(starts := segment_starts(artifact.weights) if artifact.has_device else [0]) - 1,
            constants.record(*starts),
        )

    ranges, state = signature.entry_ranges(), zip(signature.state_inputs, signature.state)
    inputs = signature.inputs[: signature.state_inputs.start]
    outputs = signature.outputs[: signature.written_outputs.start]
    model = constants.record(
        *constants.table([(i.start, len(i), o.start, len(o)) for i, o in ranges.values()]),
        int(STARTER in ranges),
        *constants.table([(*input_tensor(signature.inputs[k]), x.axis) for k, x in state]),
        *constants.table([input_tensor(spec) for spec in inputs]),
        *constants.table([tensor(spec, None) for spec in outputs]),
        *constants.table([[shown(symbol)] for symbol in symbols]),
        *constants.table([variant(index) for index in range(len(variants))]),
        None if weights.file_name else _Symbol(f"@{WEIGHTS_SYMBOL}"),
        *(weights.file_name, weights.header, weights.size),
    )
    targets = ",".join(v.target.label for v in variants)
    is_seeded = any(_SEEDED_DRAW in module.text for module in artifact.modules)
    metadata = Metadata.describing(artifact.name, targets, signature)
    metadata = replace(metadata, is_seeded=is_seeded, generates=bool(artifact.generation))
    metadata = replace(metadata, precision=artifact.precision, quantize=artifact.quantize)
    if artifact.has_device and artifact.target.gpu:
        metadata = replace(
            metadata, driver=artifact.target.gpu.runtime, on_cpu=artifact.plan.on_cpu
        )
    system = artifact.target.os
    text = constants.string(json.dumps(metadata.fields()), binary.SIGNATURE_SECTIONS[system])
    api = _API_DEFINITIONS.format(
        name=artifact.name, model=constants.operand(model), signature=constants.operand(text)
    )
    if metadata.has_entries:
        api += _ENTRY_DEFINITIONS.format(name=artifact.name)
    if artifact.generation:
        text = constants.string(artifact.generation)
        api += f"define ptr @{artifact.name}_generation() nounwind {{ ret ptr {text.name} }}\n"
    declared = [f"declare void {main}(ptr)" for main in mains]
    if artifact.has_device:
        sites = constants.operand(json.dumps(artifact.plan.launches))
        api += _DEVICE_DEFINITIONS.format(name=artifact.name, sites=sites, device=_DEVICE)
    storage = [] if weights.file_name else [f"@{WEIGHTS_SYMBOL} = external constant [0 x i8]"]
    return "\n".join([*constants.lines, *storage, *declared, api])


def _requirements(variant: Artifact) -> list[Sequence[_Field]]:
    target = variant.target
    given = {tables.BASELINE_FEATURE[target.arch]}
    if (target.arch, target.os) == ("aarch64", "macos"):
        given |= TargetArch.named("apple-m1").features  # macOS 11 has no keys for them
    rows: list[Sequence[_Field]] = []
    for name, feature in tables.features(target.arch).items():
        if name not in target.features - given:
            continue
        if (sign := feature.get("only_with")) and not any(sign in x.text for x in variant.modules):
            continue
        if target.arch == "x86_64":
            leaf, subleaf, register, bit = feature["cpuid"]
            word = ("eax", "ebx", "ecx", "edx").index(register)
            rows.append((name, None, leaf, subleaf, word, bit, feature.get("xcr0", 0)))
        else:
            length = target.vector_bytes if name == "sve" else 0
            label = f"{8 * length}-bit sve" if length else name
            sysctl = f"hw.optional.arm.{feature['sysctl']}"
            rows.append((label, sysctl, 0, 0, *feature["hwcap"], length))
    return rows
