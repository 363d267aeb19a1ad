"""Works out the inputs and outputs of an entry function."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from occ.abi.signature import TensorSpec
from occ.abi.sizes import given_sizes, substituted
from occ.errors import OccError, UsageError
from occ.ir import mlir
from occ.ir.linalg import marks
from occ.ir.linalg.locations import line_and_column
from occ.ir.linalg.types import element_of, find_type
from occ.ir.mlir import Operation, Type, ir
from occ.ir.scalar import Tensor

_NAME_ATTRIBUTES = (marks.NAME, "onnx.name", "ml_program.identifier", "iree.abi.name")


def spread_tuple(function: Operation) -> None:
    """XLA returns a function's results as one tuple. Makes it return the members."""
    operations = function.regions[0].blocks[0].operations
    last = operations[len(operations) - 1].operation
    if last.name != "func.return" or len(last.operands) != 1:
        return
    result = last.operands[0].maybe_downcast()
    if isinstance(result, ir.OpResult) and result.owner.operation.name == "stablehlo.tuple":
        members, old = list(result.owner.operands), function.attributes["function_type"].value
        with ir.InsertionPoint(last):
            mlir.create("func.return", members)
        last.erase()
        type_ = ir.FunctionType.get(old.inputs, [member.type for member in members])
        function.attributes["function_type"] = ir.TypeAttr.get(type_)
        if "res_attrs" in function.attributes:
            del function.attributes["res_attrs"]


def describe(function: Operation, path: Path) -> tuple[list[TensorSpec], list[TensorSpec]]:
    type_ = function.attributes["function_type"].value
    inputs = _specs(function, path, type_.inputs, "arg_attrs", "arg")
    return inputs, _specs(function, path, type_.results, "res_attrs", "result")


def _specs(
    function: Operation, path: Path, types: Sequence[Type], key: str, prefix: str
) -> list[TensorSpec]:
    listed = marks.find(function.attributes, key, ir.ArrayAttr)
    place, specs = f"{path}{line_and_column(function.location)}", list[TensorSpec]()
    for position, type_ in enumerate(types):
        attributes = {} if listed is None else listed[position]
        names = (marks.text(attributes, key) for key in _NAME_ATTRIBUTES)
        name = next(filter(None, names), f"{prefix}{position}")
        if any(spec.name == name for spec in specs):
            raise OccError(f"{place}: two of the entry's {prefix}s are named '{name}'")
        is_array = isinstance(type_, ir.RankedTensorType | ir.MemRefType)
        if (element := find_type(element_of(type_) if is_array else type_)) is None:
            raise OccError(
                f"{place}: '{name}' is a {type_}, which a compiled model cannot take or return",
                "a scalar, or a tensor or memref with a rank, of integers or floats",
            )
        marked = marks.find(attributes, marks.DTYPE, ir.IntegerAttr)
        dtype = element.code if marked is None else marked.value
        symbols = iter(marks.texts(attributes, marks.DIMS))
        shape = tuple(
            size if size >= 0 else next(symbols, "") or f"{name}_dim{axis}"
            for axis, size in enumerate(type_.shape if is_array else ())
        )
        specs.append(TensorSpec(name, dtype, shape))
    return specs


def fix_sizes(
    inputs: Sequence[TensorSpec],
    shapes: Mapping[str, Sequence[int]],
    dims: Mapping[str, int],
    path: Path,
) -> list[TensorSpec]:
    """Applies --shape and --dim."""
    try:
        return substituted(inputs, given_sizes(inputs, shapes, dims))
    except UsageError as error:
        raise UsageError(f"{path}: {error.message}", error.hint) from None


def with_shapes(specs: Sequence[TensorSpec], tensors: Sequence[Tensor]) -> tuple[TensorSpec, ...]:
    """The outputs, with the shapes that the graph has worked out."""
    return tuple(
        replace(spec, shape=tuple(d if isinstance(d, int) else str(d) for d in tensor.shape))
        for spec, tensor in zip(specs, tensors, strict=True)
    )
