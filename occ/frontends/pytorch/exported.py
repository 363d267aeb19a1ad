"""From an `ExportedProgram` to a program, by way of the `torch` dialect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.export import ExportedProgram, ModuleCallSignature
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from occ.abi.trees import Trees
from occ.errors import OccError, blame
from occ.frontends.common.protocol import ImportedProgram
from occ.frontends.pytorch.call import TRAINING_HINT
from occ.frontends.pytorch.decompose import decomposed
from occ.frontends.pytorch.dialect import load_function
from occ.frontends.pytorch.guards import guards_of
from occ.frontends.pytorch.nesting import TENSOR, Arguments, Nest
from occ.frontends.pytorch.small_sizes import any_sizes
from occ.frontends.pytorch.writer import Function, write_function
from occ.targets import TargetArch


@dataclass(frozen=True)
class Traced:
    program: ExportedProgram
    origin: str  # for messages
    inputs: Arguments
    outputs: Nest
    guards: Sequence[Any]  # conditions under which it holds, as `guards_of` takes them
    shapes: Sequence[Sequence[int | str]] = ()  # of the inputs, if the user has named dimensions
    at_one: Mapping[str, "Traced"] = field(default_factory=dict)  # for where that dimension is 1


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


def translate(
    traced: Traced,
    target: TargetArch,
    shapes: Mapping[str, Sequence[int]] | None,
    dims: Mapping[str, int] | None,
) -> ImportedProgram:
    with blame(traced.origin):
        module, function, weights = write_function(_function(traced))
    program = load_function(module, function, traced.origin, target, shapes, dims, weights)
    outputs = traced.outputs  # the closures must not keep the exported program alive
    return replace(program, trees=Trees(traced.inputs.flatten, lambda xs: outputs.filled(iter(xs))))


def _function(traced: Traced) -> Function:
    with any_sizes():
        program = decomposed(traced.program)
    signature, stored = program.graph_signature, {**program.state_dict, **program.constants}
    placeholders = program.graph.find_nodes(op="placeholder")
    inputs, constants = [], {}
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        if isinstance(spec.arg, ConstantArgument):
            constants[node] = spec.arg.value
        elif spec.kind == InputKind.USER_INPUT:
            inputs.append(node)
        elif isinstance(stored.get(spec.target or ""), torch.Tensor):
            constants[node] = stored[spec.target or ""]
        elif spec.kind != InputKind.TOKEN:
            raise OccError(f"'{spec.target}' is an object, which a compiled model cannot hold")
    outputs = []
    for node, result in zip(program.graph.output_node().args[0], signature.output_specs):
        if result.kind in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION):
            raise OccError(
                f"it changes '{str(result.target).removeprefix('model.')}', "
                "and a compiled model keeps no state between runs",
                f"{TRAINING_HINT}, or pass the state in and return it",
            )
        if result.kind == OutputKind.USER_OUTPUT and not isinstance(result.arg, ConstantArgument):
            outputs.append(node)
    axes = {
        size: ("size", node, axis)
        for node, shape in zip(inputs, traced.shapes)
        for axis, size in enumerate(shape)
    }
    return Function(
        program.graph,
        dict(zip(inputs, traced.inputs.names, strict=True)),
        constants,
        list(zip(traced.outputs.result_names(), outputs, strict=True)),
        dict(zip(inputs, traced.shapes)),
        guards_of(traced.program, traced.guards, inputs),
        [(axes[name], _function(special)) for name, special in traced.at_one.items()],
    )
