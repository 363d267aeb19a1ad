"""An exported program, with what is known of the function that it came from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind
from torch.fx import Node

from occ.frontends.pytorch.nesting import Arguments, Nest
from occ.frontends.pytorch.slots import Slot


@dataclass(frozen=True)
class Traced:
    program: ExportedProgram
    origin: str  # for messages
    inputs: Arguments
    outputs: Nest
    guards: Sequence[Any]  # conditions under which it holds, as `guards_of` takes them
    shapes: Sequence[Sequence[int | str]] = ()  # of the inputs, if the user has named dimensions
    at_one: Mapping[str, "Traced"] = field(default_factory=dict)  # for where that dimension is 1
    slots: Sequence[Slot] = ()  # which take and give the last of the tensors
    exported: ExportedProgram | None = None  # the program, before it was made `functional`

    def cases(self) -> Iterator["Traced"]:
        yield self
        for special in self.at_one.values():
            yield from special.cases()

    def input_nodes(self) -> list[Node]:
        nodes = self.program.graph.find_nodes(op="placeholder")
        return [
            node
            for node, spec in zip(nodes, self.program.graph_signature.input_specs, strict=True)
            if spec.kind == InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
        ]
