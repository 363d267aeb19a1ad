"""The buffers and arguments that exported programs write in place."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from occ.errors import OccError
from occ.frontends.pytorch.call import TRAINING_HINT
from occ.frontends.pytorch.private import storage_id
from occ.frontends.pytorch.traced import Traced

_STATISTICS = ("num_batches_tracked", "running_mean", "running_var")


@dataclass(frozen=True)
class Buffer:
    name: str
    first: torch.Tensor


def identity_of(tensor: torch.Tensor) -> Hashable:
    """The same in every export of a module."""
    return storage_id(tensor), tensor.storage_offset(), tensor.shape


def stored_tensors(program: ExportedProgram) -> dict[str, torch.Tensor]:
    return {**program.state_dict, **program.constants}


def written_buffers(traces: Iterable[Traced]) -> dict[Hashable, Buffer]:
    """Those that any of the traces writes are state in all."""
    found: dict[Hashable, Buffer] = {}
    for traced in (case for each in traces for case in each.cases()):
        for result in traced.program.graph_signature.output_specs:
            if result.kind not in (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION):
                continue
            name = str(result.target).removeprefix("model.")
            if result.kind == OutputKind.PARAMETER_MUTATION or name.endswith(_STATISTICS):
                raise OccError(
                    f"{traced.origin}: it changes '{name}', as a model in training does",
                    f"{TRAINING_HINT}, or keep state in a buffer",
                )
            taken = {*traced.inputs.names, *(x.name for x in traced.slots)}
            taken |= {x.name for x in found.values()}
            tensor = stored_tensors(traced.program)[str(result.target)]
            name += f".{len(found)}" * (name in taken)
            found.setdefault(identity_of(tensor), Buffer(name, tensor))
    return found


def written_inputs(traced: Traced) -> list[int]:
    """Their positions among the tensors that it takes."""
    positions = set()
    for case in traced.cases():
        outputs = case.program.graph_signature.output_specs
        names = {x.target for x in outputs if x.kind == OutputKind.USER_INPUT_MUTATION}
        positions |= {k for k, node in enumerate(case.input_nodes()) if node.name in names}
    return sorted(positions)
