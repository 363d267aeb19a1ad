"""From a function in the `torch` dialect to a program."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from occ.abi.element_types import ELEMENT_TYPES, native_type
from occ.abi.signature import Signature, TensorSpec
from occ.errors import OccError, blame
from occ.frontends.common.interface import fix_sizes
from occ.frontends.common.protocol import ImportedProgram
from occ.frontends.pytorch.element_types import spelt_type
from occ.frontends.pytorch.literals import Resource
from occ.frontends.pytorch.numbers import NUMBER_TYPES
from occ.frontends.pytorch.reader import Reader
from occ.ir.linalg import marks
from occ.ir.mlir import Block, Module, Operation, ir
from occ.ir.torch_dialect import TensorType
from occ.targets import TargetArch

_SHOWN_ELEMENTS = 16


def load_function(
    module: Module,
    function: Operation,
    path: Path | str,
    target: TargetArch,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    weights: Mapping[str, Resource] | None = None,
) -> ImportedProgram:
    """`path` is for messages. `weights` holds the resources whose data the module leaves out."""
    with module.context, ir.Location.unknown():
        if len(function.regions[0].blocks) != 1:
            raise OccError(f"{path}: the entry must be one block")
        block, reader = function.regions[0].blocks[0], Reader(module, weights or {}, str(path))
        with blame(str(path)):
            declared = _input_specs(function, block)
        inputs = fix_sizes(declared, shapes or {}, dims or {}, Path(path))
        with blame(str(path)):
            given = (reader.build.declared_input(x, ELEMENT_TYPES[x.dtype]) for x in inputs)
            arguments = [reader.as_item(x, own.type) for x, own in zip(given, block.arguments)]
        results = reader.read_entry(block, arguments)
        with blame(str(path)):
            types = function.attributes["function_type"].value.results
            names = _names(function, "res_attrs", "result", len(types))
            values = map(reader.as_value, results, types)
            outputs = [reader.build.declared_output(*pair) for pair in zip(names, values)]
            if not outputs:
                raise OccError("it returns no tensor")

    def text() -> str:
        limits = {"large_elements_limit": _SHOWN_ELEMENTS, "large_resource_limit": 0}
        return module.operation.get_asm(enable_debug_info=True, use_local_scope=True, **limits)

    signature = Signature(tuple(inputs), tuple(outputs))
    return ImportedProgram(reader.build.graph, signature, target, input_text=text)


def _names(function: Operation, key: str, prefix: str, count: int) -> list[str]:
    listed = marks.find(function.attributes, key, ir.ArrayAttr) or [{}] * count
    names = [marks.text(own, marks.NAME) or f"{prefix}{k}" for k, own in enumerate(listed)]
    if len(set(names)) < count:
        raise OccError(f"two tensors are named '{max(names, key=names.count)}'")
    return names


def _input_specs(function: Operation, block: Block) -> list[TensorSpec]:
    names = _names(function, "arg_attrs", "arg", len(block.arguments))
    listed = marks.find(function.attributes, "arg_attrs", ir.ArrayAttr) or [{}] * len(names)
    specs = []
    for name, argument, attributes in zip(names, block.arguments, listed):
        if dtype := NUMBER_TYPES.get(str(argument.type)):
            specs.append(TensorSpec(name, native_type(dtype).code, ()))
            continue
        if (type_ := TensorType.of(argument.type)) is None:
            raise OccError(
                f"'{name}' is a {argument.type}, which a compiled model cannot take",
                "a number, or a !torch.vtensor with a rank and an element type",
            )
        given, bound = iter(marks.texts(attributes, marks.DIMS)), _bound_symbols(argument)
        shape = tuple(
            next(given, "") or bound.get(axis, f"{name}_dim{axis}") if size is None else size
            for axis, size in enumerate(type_.shape)
        )
        specs.append(TensorSpec(name, spelt_type(type_.element).code, shape))
    return specs


def _bound_symbols(argument: ir.Value) -> dict[int, str]:
    """The axes that a `torch.bind_symbolic_shape` gives a symbol of their own."""
    names = {}
    for op in (use.owner.operation for use in argument.uses):
        if op.name == "torch.bind_symbolic_shape" and op.operands[0] == argument:
            for axis, size in enumerate(op.attributes["shape_expressions"].value.results):
                if isinstance(size, ir.AffineSymbolExpr):
                    names[axis] = (
                        op.operands[1 + size.position].owner.attributes["symbol_name"].value
                    )
    return names
