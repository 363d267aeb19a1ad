"""Traces and translates several functions together, since they may share their state."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from occ.abi.element_types import ELEMENT_TYPES
from occ.abi.signature import STARTER, Signature, StateSpec, TensorSpec
from occ.frontends.common.protocol import ImportedProgram
from occ.frontends.pytorch import exported, tracing
from occ.frontends.pytorch.caches import is_cache, keeping_everything, slots_of, undoing
from occ.frontends.pytorch.literals import Sources
from occ.frontends.pytorch.mutations import Buffer, written_buffers
from occ.frontends.pytorch.nesting import Fixed, Kept
from occ.frontends.pytorch.slots import NewSlots, Slot
from occ.frontends.pytorch.traced import Traced
from occ.frontends.pytorch.tracing import Traceable
from occ.ir.weights import Weight
from occ.ops.builder import Builder
from occ.runtime.tensors import as_array
from occ.targets import TargetArch


def trace_all(functions: Mapping[str, Traceable], slots: Sequence[Slot] = ()) -> dict[str, Traced]:
    slots, copies = list(slots), dict[int, Any]()
    functions = {name: _with_caches(x, copies, slots) for name, x in functions.items()}
    while True:
        try:
            return {name: tracing.trace(x, slots) for name, x in functions.items()}
        except NewSlots as found:
            for slot in found.slots:
                is_taken = any(slot.name == other.name for other in slots)
                slots.append(replace(slot, name=f"{slot.name}.{len(slots)}") if is_taken else slot)


def _with_caches(function: Traceable, copies: dict[int, Any], slots: list[Slot]) -> Traceable:
    """The function with a copy of each cache among its arguments, which joins the slots."""
    new: dict[str, Any] = {}

    def own(name: str, leaf: Any) -> Any:
        if not isinstance(leaf, Fixed) or not is_cache(leaf.value):
            return leaf
        if id(leaf.value) not in copies:
            new[name + "_" * (name in new)] = copies[id(leaf.value)] = keeping_everything(
                leaf.value
            )
        return Kept(copies[id(leaf.value)])

    nests = {
        name: replace(nest, leaves=[own(name, leaf) for leaf in nest.leaves])
        for name, nest in function.arguments.nests.items()
    }
    function = replace(function, arguments=replace(function.arguments, nests=nests))
    batch = next((shape[0] for shape in function.shapes if shape), None)
    for name, cache in new.items():
        growing = getattr(cache, "self_attention_cache", cache)

        def step(growing: Any = growing) -> None:
            tensors = [torch.as_tensor(x).clone() for x in function.examples]
            args, kwargs = function.arguments.filled(tensors)
            with function.blaming(), undoing(function.source), function.arguments.undoing_writes():
                function.source(*args, **kwargs)
                grown = [(layer, dict(vars(layer))) for layer in growing.layers]
            growing.layers[:] = [layer for layer, _ in grown]
            for layer, fields in grown:
                vars(layer).update(fields)

        slots += slots_of(growing, name, step, batch)
    return function


@dataclass(frozen=True)
class Sizes:
    """What the user has fixed of a program that is traced already."""

    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)


def translate_all(
    traces: Mapping[str, Traced],
    target: TargetArch,
    sizes: Mapping[str, Sizes],
    sources: Sources | None = None,
) -> dict[str, ImportedProgram]:
    """Ends with the starter, if the state does not start as zeros."""
    traces = {name: exported.functional(traced) for name, traced in traces.items()}
    buffers = written_buffers(traces.values())
    programs = {}
    for name, traced in traces.items():
        fixed = sizes.get(name, Sizes())
        programs[name] = exported.translate(
            traced, target, fixed.shapes, fixed.dims, buffers, sources or {}
        )
    specs = {
        x.signature.inputs[k].name: x.signature.inputs[k]
        for x in programs.values()
        for k in x.signature.state_inputs
    }
    kept: list[Slot | Buffer] = [*next(iter(traces.values())).slots, *buffers.values()]
    starts = {specs[x.name]: x.first for x in kept if not _starts_by_itself(specs[x.name], x.first)}
    return programs | ({STARTER: _starter(starts, target)} if starts else {})


def _starts_by_itself(spec: TensorSpec, first: torch.Tensor) -> bool:
    is_fixed = all(isinstance(size, int) for size in spec.shape[first.ndim > 1 :])
    return not first.numel() or (is_fixed and not first.any())


def _starter(starts: Mapping[TensorSpec, torch.Tensor], target: TargetArch) -> ImportedProgram:
    build, outputs = Builder(), []
    for spec, first in starts.items():
        type = ELEMENT_TYPES[spec.dtype]
        build.declared_input(spec, type)
        weight = Weight.of(spec.name, as_array(first.detach().cpu()).copy())
        outputs.append(build.declared_output(spec.name, build.stored_constant(weight, type)))
    signature = Signature(tuple(starts), tuple(outputs), (StateSpec(),) * len(starts))
    return ImportedProgram(build.graph, signature, target)
