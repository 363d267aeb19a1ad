"""From the text of a .mlir file to a program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from occ.errors import OccError
from occ.frontends.mlir import buffers, interface, parsing
from occ.ir.graph import Graph
from occ.ir.index import Symbol
from occ.ir.linalg.entry import read_function
from occ.ir.mlir import Module, ir
from occ.ir.program import Program
from occ.signature import Signature, TensorSpec
from occ.targets import TargetArch


class MLIRFrontend:
    def load(
        self,
        text: str,
        path: Path,
        target: TargetArch,
        shapes: Mapping[str, Sequence[int]] | None = None,
        dims: Mapping[str, int] | None = None,
        entry: str | None = None,
    ) -> Program:
        """`path` is for messages. The entry is `main` by default, or the only public function."""
        module = parsing.parse(text, path)
        with module.context, ir.Location.unknown():
            function = parsing.find_entry(module, path, entry)
            parsing.check_supported(module, function, path)
            inputs, outputs = interface.describe(function, path)
            inputs = interface.fix_sizes(inputs, shapes or {}, dims or {}, path)
            type_ = function.attributes["function_type"].value
            if any(isinstance(t, ir.MemRefType) for t in (*type_.inputs, *type_.results)):
                function, written = buffers.wrap(module, function)
                outputs += [inputs[position] for position in written]
                _check_layouts(module, path)
            name = function.attributes["sym_name"].value
            if not outputs:
                raise OccError(f"{path}: the entry returns nothing and writes to no argument")
            parsing.simplify(module, function, path)
        graph, inputs = _read(module, name, inputs, outputs, path)
        outputs = [
            replace(spec, shape=tuple(d if isinstance(d, int) else str(d) for d in tensor.shape))
            for spec, tensor in zip(outputs, graph.outputs)
        ]
        return Program(graph, Signature(tuple(inputs), tuple(outputs)), target)


def _check_layouts(module: Module, path: Path) -> None:
    try:
        module.operation.verify()
    except ir.MLIRError:
        raise OccError(
            f"{path}: the entry's memrefs must allow a dense, row-major layout"
        ) from None


def _read(
    module: Module, name: str, inputs: list[TensorSpec], outputs: list[TensorSpec], path: Path
) -> tuple[Graph, list[TensorSpec]]:
    """Input sizes that every run needs to be equal get one name, which the runtime then checks."""
    while True:
        signature = Signature(tuple(inputs), tuple(outputs))
        place = read_function(module, name, signature, {}, str(path)).place
        order = {symbol: position for position, symbol in enumerate(signature.symbols)}
        classes: dict[object, list[str]] = {}
        for old, new in place.equal.items():
            if isinstance(old, Symbol) and old.name in order:
                members = [new.name] if isinstance(new, Symbol) and new.name in order else []
                classes.setdefault(new, members).append(old.name)
        merged = {
            member: value if isinstance(value, int) else min(members, key=order.__getitem__)
            for value, members in classes.items()
            for member in members
        }
        if (settled := interface.substituted(inputs, merged)) == inputs:
            return place.graph, inputs
        inputs = settled
