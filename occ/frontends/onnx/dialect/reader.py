"""Rebuilds the ONNX model that a function in the `onnx` dialect stands for."""

import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from occ.errors import OccError, blame
from occ.frontends.onnx.dialect import spelling
from occ.frontends.onnx.element_types import element_type
from occ.frontends.onnx.schemas import find_schema
from occ.frontends.onnx.support import NEWEST_OPSET
from occ.ir.linalg import marks
from occ.ir.linalg.constants import Constants
from occ.ir.linalg.locations import line_and_column
from occ.ir.linalg.values import Unsupported
from occ.ir.mlir import Block, Operation, Type, Value, ir
from occ.ops.limits import MAX_DENSE_BYTES

_CODES = {name: code for code, name in spelling.ELEMENTS.items()}
_CODES |= {f"s{name}": code for name, code in _CODES.items() if name.startswith("i")}
_DOMAIN = "mlir"  # of the ONNX functions that stand for `func.func`s and for old versions


def read_function(function: Operation, path: Path) -> onnx.ModelProto:
    """`function` is the entry, with its operations in generic form. `path` is for messages."""
    with function.context:
        return _Reader(function.parent, path).model_of(function)


class _Reader:
    def __init__(self, module: Operation, path: Path) -> None:
        self._constants = Constants(module, {}, path.name)
        self._opsets = {"": NEWEST_OPSET, _DOMAIN: 1}
        if spelling.OPSETS in module.attributes:
            for entry in module.attributes[spelling.OPSETS]:
                self._opsets["" if entry.name == "ai.onnx" else entry.name] = entry.attr.value
        self._functions: dict[str, onnx.FunctionProto] = {}
        self._names: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._serial = itertools.count()

    def model_of(self, entry: Operation) -> onnx.ModelProto:
        block, type = entry.regions[0].blocks[0], entry.attributes["function_type"].value
        inputs = _interface(entry, "arg_attrs", "input", type.inputs)
        outputs = _interface(entry, "res_attrs", "output", type.results)
        self._taken.update(info.name for info in (*inputs, *outputs))
        self._names.update(zip(block.arguments, (info.name for info in inputs)))
        graph = self._graph(entry.regions[0])
        for old, new in zip(graph.output, outputs, strict=True):
            if old.name != new.name:
                graph.node.append(helper.make_node("Identity", [old.name], [new.name]))
        return onnx.ModelProto(
            graph=onnx.GraphProto(node=graph.node, input=inputs, output=outputs),
            functions=self._functions.values(),
            opset_import=[helper.make_opsetid(*pair) for pair in self._opsets.items()],
        )

    def _name(self, value: Value) -> str:
        if isinstance(value.type, ir.NoneType):
            return ""
        if value not in self._names:
            fresh = (f"%{serial}" for serial in self._serial)
            self._names[value] = next(name for name in fresh if name not in self._taken)
        return self._names[value]

    def _graph(self, region: ir.Region) -> onnx.GraphProto:
        if len(region.blocks) != 1 or not len(region.blocks[0].operations):
            raise OccError("a region must have one block, which ends in a return or a yield")
        block: Block = region.blocks[0]
        *body, last = (op.operation for op in block.operations)
        if last.name not in ("func.return", "onnx.Return", "onnx.Yield"):
            raise OccError(f"a region must end in a return or a yield, not in {last.name}")
        graph = onnx.GraphProto()
        graph.input.extend(onnx.ValueInfoProto(name=self._name(x)) for x in block.arguments)
        for op in body:
            line = "".join(line_and_column(op.location).split(":")[1:2])
            with blame(place := f"line {line}" if line else op.name):
                for node in self._nodes(op):
                    node.name = marks.text(op.attributes, spelling.NODE_NAME) or place
                    graph.node.append(node)
        graph.output.extend(onnx.ValueInfoProto(name=self._name(x)) for x in last.operands)
        return graph

    def _nodes(self, op: Operation) -> list[onnx.NodeProto]:
        inputs, outputs = (_trimmed(list(map(self._name, xs))) for xs in (op.operands, op.results))
        if op.name == "onnx.NoValue":
            return []
        if op.name == "func.call":
            callee = self._function(op.attributes["callee"].value)
            return [helper.make_node(callee, inputs, outputs, domain=_DOMAIN)]
        if op.name == "onnx.Dim":
            axis = op.attributes["axis"].value
            return [helper.make_node("Shape", inputs, outputs, start=axis, end=axis + 1 or None)]
        if not op.name.startswith("onnx.") and op.name != "arith.constant":
            raise OccError(f"{op.name} cannot be mixed with the onnx dialect")
        operator, version = spelling.operator_of(op.name.replace("arith.c", "onnx.C"))
        node = onnx.NodeProto(op_type=operator, input=inputs, output=outputs)
        if op.name == spelling.CUSTOM:
            node.op_type = marks.text(op.attributes, spelling.CUSTOM_NAME) or ""
            node.domain = marks.text(op.attributes, spelling.CUSTOM_DOMAIN) or ""
            self._opsets.setdefault(node.domain, 1)
        self._add_attributes(node, op, version or self._opsets[node.domain])
        return [node if version is None else self._at_version(node, version)]

    def _add_attributes(self, node: onnx.NodeProto, op: Operation, opset: int) -> None:
        schema = find_schema(node.domain, node.op_type, opset)
        declared = schema.attributes if schema else {}
        for name in op.attributes:
            is_note = name in (spelling.NODE_NAME, spelling.CUSTOM_NAME, spelling.CUSTOM_DOMAIN)
            if not is_note and "." not in name:
                kind = onnx.AttributeProto.AttributeType.Value(
                    declared[name].type.name if name in declared else "UNDEFINED"
                )
                with blame(f"attribute {name!r}"):
                    value = self._attribute(op.attributes[name])
                    node.attribute.append(
                        helper.make_attribute(name, value, attr_type=None if value != [] else kind)
                    )
        usual = spelling.REGIONS.get(node.op_type, spelling.BODY)
        names = marks.texts(op.attributes, spelling.REGION_NAMES) or usual
        if len(op.regions) not in (0, len(names)):
            raise OccError(f"{op.name} cannot have {len(op.regions)} regions")
        for name, region in zip(names, op.regions):
            node.attribute.append(helper.make_attribute(name, self._graph(region)))

    def _at_version(self, node: onnx.NodeProto, version: int) -> onnx.NodeProto:
        """A model has one opset, but each of its functions may have another."""
        wanted, usual = (find_schema("", node.op_type, n) for n in (version, self._opsets[""]))
        if wanted and usual and wanted.version == usual.version:
            return node
        name = f"{node.op_type}V{version}.{next(self._serial)}"
        inputs, outputs = (list(dict.fromkeys(filter(None, x))) for x in (node.input, node.output))
        opsets = [helper.make_opsetid("", version)]
        self._functions[name] = helper.make_function(_DOMAIN, name, inputs, outputs, [node], opsets)
        return helper.make_node(name, inputs, outputs, domain=_DOMAIN)

    def _function(self, symbol: str) -> str:
        if (name := f"@{symbol}") not in self._functions:
            function = self._functions[name] = onnx.FunctionProto(domain=_DOMAIN, name=name)
            graph = self._graph(self._constants.symbols[symbol].regions[0])
            function.node.extend(graph.node)
            function.input.extend(info.name for info in graph.input)
            function.output.extend(info.name for info in graph.output)
        return name

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, ir.ArrayAttr | ir.DenseI64ArrayAttr):
            return [x if isinstance(x, int) else self._attribute(x) for x in value]
        if isinstance(value, ir.IntegerAttr | ir.BoolAttr | ir.FloatAttr | ir.StringAttr):
            return value.value
        if isinstance(value, ir.TypeAttr):
            return _CODES.get(str(value.value)) or _type(value.value)
        if not isinstance(value.type, ir.RankedTensorType):
            raise OccError("ONNX has no attribute of this kind")
        return numpy_helper.from_array(self._array(value))

    def _array(self, value: Any) -> np.ndarray:
        type = element_type(_type(value.type).tensor_type.elem_type)
        dtype, shape = type.numpy, tuple(value.type.shape)
        if math.prod(shape) * dtype.itemsize > MAX_DENSE_BYTES:
            raise OccError(f"it is past the limit of {MAX_DENSE_BYTES:,} bytes")
        if type.encoding and isinstance(value, ir.DenseElementsAttr):
            return _printed_array(value, dtype, shape)
        if not isinstance(value, ir.DenseElementsAttr) and "<__elided__>" in str(value):
            raise OccError("its data was left out of the file", "compile the model itself")
        try:
            return self._constants.of_attribute("value", value, value.type).load().view(dtype)
        except Unsupported:
            raise OccError("only dense tensors can be read") from None


def _printed_array(value: ir.Attribute, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """The bindings give no buffer for a narrow type. MLIR prints bytes, numbers or bit patterns."""
    text, bits = str(value).rpartition(" : ")[0].removeprefix("dense<"), f"u{dtype.itemsize}"
    if text.startswith('"0x'):
        flat = np.frombuffer(bytes.fromhex(text[3:-2]), dtype)
    else:
        numbers = [
            np.array(int(word, 16), bits).view(dtype) if "x" in word else dtype.type(float(word))
            for word in re.findall(r"[-+.\w]+", text)
        ]
        flat = np.array(numbers, dtype)
    return np.full(shape, flat[0]) if flat.size == 1 else flat.reshape(shape)


def _interface(
    function: Operation, key: str, stem: str, types: Sequence[Type]
) -> list[onnx.ValueInfoProto]:
    """Older files list the names on the function, as `input_names` and `output_names`."""
    attributes, infos = function.attributes, []
    for position, type in enumerate(types):
        own = attributes[key][position] if key in attributes else {}
        name = marks.text(own, spelling.NAME) or f"{stem}{position}"
        if f"{stem}_names" in attributes:
            name = attributes[f"{stem}_names"][position].value
        with blame(f"{stem} {name!r}"):
            infos.append(onnx.ValueInfoProto(name=name, type=_type(type)))
            named = marks.text(own, spelling.DIMENSION_NAMES) or ""
            for axis, symbol in re.findall(r"(\d+):(.*?)(?=,\d+:|\Z)", named, re.DOTALL):
                if not (dim := infos[-1].type.tensor_type.shape.dim[int(axis)]).ListFields():
                    dim.dim_param = symbol
    return infos


def _type(type: Type) -> onnx.TypeProto:
    if wrapped := re.fullmatch(r"!onnx\.(Seq|Opt)<(.*)>", str(type)):
        wrap = {"Seq": helper.make_sequence_type_proto, "Opt": helper.make_optional_type_proto}
        return wrap[wrapped[1]](_type(Type.parse(wrapped[2])))
    is_tensor = isinstance(type, ir.RankedTensorType | ir.UnrankedTensorType)
    if not is_tensor or str(type.element_type) not in _CODES:
        raise OccError(f"ONNX has no type {type}")
    shape = [None if dim < 0 else dim for dim in type.shape] if type.has_rank else None
    return helper.make_tensor_type_proto(_CODES[str(type.element_type)], shape)


def _trimmed(names: list[str]) -> list[str]:
    while names and not names[-1]:
        names.pop()
    return names
