"""From an `ExportedProgram` to a program, by way of the `torch` dialect."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram, ModuleCallSignature
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from occ.abi.signature import MAIN_ENTRY
from occ.abi.trees import Trees
from occ.errors import OccError, blame
from occ.frontends.common.protocol import ImportedProgram
from occ.frontends.common.state import keep_state
from occ.frontends.pytorch.decompose import decomposed
from occ.frontends.pytorch.dialect import load_function
from occ.frontends.pytorch.guards import guards_of
from occ.frontends.pytorch.literals import Sources
from occ.frontends.pytorch.mutations import (
    Buffer,
    identity_of,
    stored_tensors,
    written_inputs,
)
from occ.frontends.pytorch.nesting import TENSOR, Arguments, Nest
from occ.frontends.pytorch.small_sizes import any_sizes
from occ.frontends.pytorch.traced import Traced
from occ.frontends.pytorch.writer import Function, write_function
from occ.runtime.tensors import as_complex, as_pairs
from occ.targets import TargetArch


def adopt(
    program: ExportedProgram, origin: str, call: ModuleCallSignature, guards: Sequence[str]
) -> Traced:
    """Describes a program that the user has exported."""

    def leaves(specs: Sequence[Any], kind: Any) -> list[Any]:
        own = (spec.arg for spec in specs if spec.kind == kind)
        return [arg.value if isinstance(arg, ConstantArgument) else TENSOR for arg in own]

    signature = program.graph_signature
    args, kwargs = call.in_spec.children()
    ordered = call.forward_arg_names or [f"arg{k}" for k in range(args.num_children)]
    names = [*ordered[: args.num_children], *map(str, kwargs.context)]
    remaining = iter(leaves(signature.input_specs, InputKind.USER_INPUT))
    nests = {
        name: Nest(spec, [next(remaining) for _ in range(spec.num_leaves)])
        for name, spec in zip(names, (*args.children(), *kwargs.children()), strict=True)
    }
    outputs = Nest(call.out_spec, leaves(signature.output_specs, OutputKind.USER_OUTPUT))
    return Traced(program, origin, Arguments(nests, args.num_children), outputs, guards)


def functional(traced: Traced) -> Traced:
    """In operations that have lowerings. Each write in place becomes an output."""
    with blame(traced.origin), any_sizes():
        program = decomposed(traced.program)
    at_one = {name: functional(special) for name, special in traced.at_one.items()}
    return replace(traced, program=program, exported=traced.program, at_one=at_one)


def translate(
    traced: Traced,
    target: TargetArch,
    shapes: Mapping[str, Sequence[int]],
    dims: Mapping[str, int],
    buffers: Mapping[Hashable, Buffer],
    sources: Sources,
) -> ImportedProgram:
    """Takes a trace that is `functional`."""
    written = written_inputs(traced)
    with blame(traced.origin):
        whole = _function(traced, buffers, written)
        module, function, weights = write_function(whole, sources)
    program = load_function(module, function, traced.origin, target, shapes, dims, weights)
    kept = range(len(traced.inputs.names), len(whole.inputs))
    results = iter(range(len(traced.outputs.result_names()), len(whole.outputs)))
    if kept or written:
        with blame(traced.origin):
            keep_state(program, dict(zip(kept, results)), dict(zip(written, results)))
    return replace(program, trees={MAIN_ENTRY: _trees(traced, whole)})


def _trees(traced: Traced, whole: Function) -> Trees:
    inputs, outputs = traced.inputs, traced.outputs  # which do not keep the exported program alive
    takes, gives = (
        [torch.is_tensor(x := node.meta["val"]) and x.is_complex() for node in nodes]
        for nodes in (whole.inputs, (node for _, node in whole.outputs))
    )
    flatten, unflatten = partial(_flattened, inputs, takes), partial(_nested, outputs, gives)
    return Trees(flatten, unflatten, is_plain=not any(takes))


def _flattened(inputs: Arguments, are_complex: Sequence[bool], *given: Any) -> list[Any]:
    return [as_pairs(x) if z else x for x, z in zip(inputs.flatten(*given), are_complex)]


def _nested(outputs: Nest, are_complex: Sequence[bool], arrays: Sequence[Any]) -> Any:
    return outputs.filled(as_complex(x) if z else x for x, z in zip(arrays, are_complex))


def _function(traced: Traced, buffers: Mapping[Hashable, Buffer], written: list[int]) -> Function:
    """The inputs end with the state. The outputs do too, and then with the `written` inputs."""
    program, given = traced.program, traced.input_nodes()
    signature, stored = program.graph_signature, stored_tensors(program)
    inputs = dict(zip(given, [*traced.inputs.names, *(x.name for x in traced.slots)], strict=True))
    constants, targets = {}, {node: node.name for node in given}
    for node, spec in zip(program.graph.find_nodes(op="placeholder"), signature.input_specs):
        if isinstance(spec.arg, ConstantArgument):
            constants[node] = spec.arg.value
        elif isinstance(tensor := stored.get(spec.target or ""), torch.Tensor):
            buffer = buffers.get(identity_of(tensor)) if buffers else None
            if buffer and buffer.name in inputs.values():
                raise OccError(f"it writes the buffer '{buffer.name}', which has two names")
            if buffer:
                inputs[node], targets[node] = buffer.name, spec.target
            else:
                constants[node] = tensor
        elif spec.kind not in (InputKind.USER_INPUT, InputKind.TOKEN):
            raise OccError(f"'{spec.target}' is an object, which a compiled model cannot hold")
    results = list(zip(program.graph.output_node().args[0], signature.output_specs))
    outputs = [
        node
        for node, spec in results
        if spec.kind == OutputKind.USER_OUTPUT and not isinstance(spec.arg, ConstantArgument)
    ]
    latest = {spec.target: node for node, spec in results}
    changing = [*list(inputs)[len(given) :], *(given[k] for k in written)]
    outputs += [latest.get(targets[node], node) for node in changing]
    hidden = [*(slot.name for slot in traced.slots), *(inputs[node] for node in changing)]
    names = [*traced.outputs.result_names(), *(f"next {name}" for name in hidden)]
    axes = {
        size: ("size", node, axis)
        for node, shape in zip(given, traced.shapes)
        for axis, size in enumerate(shape)
    }
    return Function(
        program.graph,
        inputs,
        constants,
        list(zip(names, outputs, strict=True)),
        dict(zip(given, traced.shapes)),
        guards_of(traced.exported or program, traced.guards, given),
        [(axes[name], _function(x, buffers, written)) for name, x in traced.at_one.items()],
    )
