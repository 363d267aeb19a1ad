"""From MLIR in upstream's dialects, StableHLO or TOSA to a program."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

from occ.abi.signature import Signature, TensorSpec
from occ.abi.sizes import substituted
from occ.errors import OccError
from occ.frontends.common import interface, parsing
from occ.frontends.common.protocol import Choices, Frontend, ImportedProgram
from occ.frontends.mlir import buffers
from occ.frontends.mlir.support import check_supported
from occ.ir.graph import Check, Graph
from occ.ir.index import Symbol
from occ.ir.linalg import marks
from occ.ir.linalg.entry import read_function
from occ.ir.mlir import Module, Operation, ir
from occ.ir.program import Program
from occ.ir.scalar import as_index, is_op
from occ.targets import TargetArch

MAX_ELEMENTS = 2**40  # in one tensor, counting the dimensions known at compile time

# Builds the graph for inputs of those sizes.
GraphReader = Callable[[list[TensorSpec]], Graph]

_TO_LINALG = {
    "stablehlo": "func.func(chlo-legalize-to-stablehlo),stablehlo-legalize-to-linalg,canonicalize",
    "tosa": "tosa-to-scf,"
    "func.func(tosa-optional-decompositions,tosa-to-linalg-named,tosa-to-linalg),"
    "tosa-to-tensor,tosa-to-arith{include-apply-rescale},canonicalize",
}


class MLIRFrontend(Frontend):
    def translate(self, source: parsing.Parsed, target: TargetArch, choices: Choices) -> Program:
        module, function, family, path = source.module, source.function, source.family, source.path
        with module.context, ir.Location.unknown(), parsing.diagnosing(path):
            shown = parsing.without_weights(module) if family else None
            interface.spread_tuple(function)
            inputs, outputs = interface.describe(function, path)
            inputs = interface.fix_sizes(inputs, choices.shapes, choices.dims, path)
            read = _stablehlo_reader(module, function, path) if family == "stablehlo" else None
            if read is None:
                if family:
                    parsing.run_passes(module, _TO_LINALG[family], path)
                    function = parsing.find_entry(module, path, choices.entry)
                read, outputs = _upstream_reader(module, function, inputs, outputs, path)
            if not outputs:
                raise OccError(f"{path}: the entry returns nothing and writes to no argument")
            graph, inputs = _read_settled(read, inputs)
        _check_sizes(graph, path)
        signature = Signature(tuple(inputs), interface.with_shapes(outputs, graph.outputs))
        return ImportedProgram(
            graph, signature, target, input_text=(lambda: shown) if shown else None
        )


def _stablehlo_reader(module: Module, function: Operation, path: Path) -> GraphReader | None:
    from occ.frontends.stablehlo import is_mixed, read_entry

    return None if is_mixed(module) else partial(read_entry, module, function, origin=str(path))


def _upstream_reader(
    module: Module,
    function: Operation,
    inputs: list[TensorSpec],
    outputs: list[TensorSpec],
    path: Path,
) -> tuple[GraphReader, list[TensorSpec]]:
    """Also gives the outputs, which gain the memrefs that the function writes."""
    check_supported(module, function, path)
    type_ = function.attributes["function_type"].value
    if any(isinstance(t, ir.MemRefType) for t in (*type_.inputs, *type_.results)):
        function, written = buffers.wrap(module, function)
        outputs = [*outputs, *(inputs[position] for position in written)]
        _check_layouts(module, path)
    name = function.attributes["sym_name"].value
    _simplify(module, function, path)

    def read(inputs: list[TensorSpec]) -> Graph:
        signature = Signature(tuple(inputs), tuple(outputs))
        return read_function(module, name, signature, {}, str(path)).place.graph

    return read, outputs


def _simplify(module: Module, entry: Operation, path: Path) -> None:
    """A file that holds kernels has been optimised, and is left as it is."""
    functions = [op.operation for op in module.body.operations if "sym_name" in op.attributes]
    if any(marks.KERNEL in function.attributes for function in functions):
        return
    for function in functions:
        visibility = "public" if function == entry else "private"
        function.attributes["sym_visibility"] = ir.StringAttr.get(visibility)
    parsing.run_passes(module, "symbol-dce,inline,canonicalize,cse", path)


def _check_layouts(module: Module, path: Path) -> None:
    try:
        module.operation.verify()
    except ir.MLIRError:
        raise OccError(
            f"{path}: the entry's memrefs must allow a dense, row-major layout"
        ) from None


def _check_sizes(graph: Graph, path: Path) -> None:
    for tensor in (*graph.inputs, *(t for node in graph.walk() for t in node.results)):
        if math.prod(max(dim, 1) for dim in tensor.shape if isinstance(dim, int)) > MAX_ELEMENTS:
            shape = "x".join(map(str, tensor.shape))
            raise OccError(f"{path}: a tensor of {shape} has more than {MAX_ELEMENTS} elements")


def _read_settled(read: GraphReader, inputs: list[TensorSpec]) -> tuple[Graph, list[TensorSpec]]:
    """Input sizes that every run needs to be equal get one name, which the runtime then checks."""
    while True:
        graph = read(inputs)
        settled = substituted(inputs, _equal_sizes(graph, inputs))
        if settled == inputs:
            return graph, inputs
        inputs = settled


def _equal_sizes(graph: Graph, inputs: list[TensorSpec]) -> dict[str, int | str]:
    """For each symbolic size, the number or else the first name that checks find it equal to."""
    names = Signature(tuple(inputs), ()).symbols
    same: dict[str, int | str] = {name: name for name in names}
    for node in graph.nodes:
        if not (isinstance(node, Check) and is_op(node.condition, "eq")):
            continue
        sizes = [as_index(x) for x in node.condition.args if x.dtype.kind == "i"]
        sides = {same.get(d.name) if isinstance(d, Symbol) else d for d in sizes}
        numbers = [side for side in sides if isinstance(side, int) and side >= 0]
        ordered: list[int | str] = [*numbers, *(name for name in names if name in sides)]
        if len(ordered) == 2 and len(numbers) < 2:
            same = {name: ordered[0] if old == ordered[1] else old for name, old in same.items()}
    return same
