"""The LLVM module that describes a model to the C runtime (c/model.h) and defines its C API."""

import json
from collections.abc import Mapping, Sequence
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
from occ.targets.target_arch import APPLE_DEVICES

API = (
    *("create", "run", "error", "destroy", "signature", "call", "reset", "rewind", "generation"),
    *("time_launches", "launch_sites"),
    *(f"{name}_{device}" for name in ("run", "call", "lacks") for device in APPLE_DEVICES),
)
WEIGHTS_SYMBOL = "occ_weight_data"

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
_PROFILE_DEFINITIONS = """
declare i64 @occ_time_launches(ptr, ptr)

define i64 @{name}_time_launches(ptr %context, ptr %rows) nounwind {{
  %count = tail call i64 @occ_time_launches(ptr %context, ptr %rows)
  ret i64 %count
}}
define ptr @{name}_launch_sites() nounwind {{
  ret {sites}
}}
"""
_DEVICE_DEFINITIONS = """
declare ptr @occ_lacks_{device}()

define i32 @{name}_call_{device}(ptr %context, i32 %entry, ptr %in, ptr %out) nounwind {{
  %status = tail call i32 @occ_execute_on(ptr %context, {model}, i32 %entry, ptr %in, ptr %out)
  ret i32 %status
}}
define i32 @{name}_run_{device}(ptr %context, ptr %inputs, ptr %outputs) nounwind {{
  %status = tail call i32 @occ_execute_on(ptr %context, {model}, i32 0, ptr %inputs, ptr %outputs)
  ret i32 %status
}}
define ptr @{name}_lacks_{device}() nounwind {{
  %reason = tail call ptr @occ_lacks_{device}()
  ret ptr %reason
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


def _model_record(
    constants: _Constants, variants: Mapping[int, Artifact], weights: WeightsLayout
) -> _Symbol:
    """`model` in c/model.h, of those of the library's variants that are for one device."""
    signature = next(iter(variants.values())).signature
    symbols = signature.symbols

    def tensor(spec: TensorSpec, dims: _Symbol | None) -> Sequence[_Field]:
        element = element_type(spec.dtype)
        names = shown(spec.name), element.name, shown(describe_shape(spec.shape))
        return *names, spec.dtype, element.size, len(spec.shape), dims

    def input_tensor(spec: TensorSpec) -> Sequence[_Field]:
        dims = (-1 - symbols.index(dim) if isinstance(dim, str) else dim for dim in spec.shape)
        return tensor(spec, constants.record(*dims))

    def variant(index: int) -> Sequence[_Field]:
        artifact = variants[index]
        target, plan = artifact.target, artifact.plan
        return (
            _Symbol(f"@{variant_symbol(MAIN, index)}"),
            target.name,
            *constants.table(_requirements(artifact)),
            *(plan.arena_bytes, plan.slots, max(plan.sizes, len(symbols)), weights.offsets[index]),
            constants.record(*plan.messages),
            _Symbol(_device_table(artifact)) if artifact.has_device else None,
            len(starts := segment_starts(artifact.weights) if artifact.has_device else [0]) - 1,
            constants.record(*starts),
        )

    ranges, state = signature.entry_ranges(), zip(signature.state_inputs, signature.state)
    inputs = signature.inputs[: signature.state_inputs.start]
    outputs = signature.outputs[: signature.written_outputs.start]
    return constants.record(
        *constants.table([(i.start, len(i), o.start, len(o)) for i, o in ranges.values()]),
        int(STARTER in ranges),
        *constants.table([(*input_tensor(signature.inputs[k]), x.axis) for k, x in state]),
        *constants.table([input_tensor(spec) for spec in inputs]),
        *constants.table([tensor(spec, None) for spec in outputs]),
        *constants.table([[shown(symbol)] for symbol in symbols]),
        *constants.table([variant(index) for index in variants]),
        None if weights.file_name else _Symbol(f"@{WEIGHTS_SYMBOL}"),
        *(weights.file_name, weights.header, weights.size),
    )


def _device_table(variant: Artifact) -> str:
    return "@occ_ane" if variant.target.uses_ane else "@occ_gpu"


def _metadata(artifact: Artifact) -> Metadata:
    variants, gpu = artifact.variants, artifact.target.gpu
    targets = ",".join(variant.target.label for variant in variants)
    metadata = replace(
        Metadata.describing(artifact.name, targets, artifact.signature),
        is_seeded=any(_SEEDED_DRAW in module.text for module in artifact.modules),
        generates=bool(artifact.generation),
        precision=artifact.precision,
        quantize=artifact.quantize,
        devices={x.target.device: x.placement for x in variants if x.target.device != "cpu"},
        has_cpu=artifact.target.device == "cpu",
    )
    if artifact.has_device and gpu and not artifact.devices:
        return replace(metadata, driver=gpu.runtime, on_cpu=artifact.plan.on_cpu)
    return metadata


def descriptor_module(artifact: Artifact, weights: WeightsLayout) -> str:
    constants, metadata, variants = _Constants(), _metadata(artifact), artifact.variants
    by_device: dict[str, dict[int, Artifact]] = {}
    for index, variant in enumerate(variants):
        by_device.setdefault(variant.target.device, {})[index] = variant
    models = {device: _model_record(constants, x, weights) for device, x in by_device.items()}
    model = models[artifact.target.device]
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
    declared = [f"declare void @{variant_symbol(MAIN, k)}(ptr)" for k in range(len(variants))]
    declared += ["declare i32 @occ_execute_on(ptr, ptr, i32, ptr, ptr)"] * bool(artifact.devices)
    for device in artifact.devices:
        own = constants.operand(models[device])
        api += _DEVICE_DEFINITIONS.format(name=artifact.name, device=device, model=own)
    for variant in (x for x in variants if x.has_device):
        declared.append(f"{_device_table(variant)} = external hidden constant [0 x i8]")
        if variant.target.gpu:
            sites = constants.operand(json.dumps(variant.plan.launches))
            api += _PROFILE_DEFINITIONS.format(name=artifact.name, sites=sites)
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
