"""From an ONNX model to a program."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from occ.abi.signature import Signature, TensorSpec
from occ.errors import OccError, blame
from occ.frontends.common.protocol import ImportedProgram
from occ.frontends.onnx.element_types import element_type, type_name
from occ.frontends.onnx.importer import import_main_graph
from occ.frontends.onnx.interface import input_specs
from occ.frontends.onnx.model_file import ModelFile, read_model
from occ.frontends.onnx.structure import opsets_of
from occ.frontends.onnx.support import NEWEST_OPSET, expanded_size, unsupported_operators
from occ.frontends.onnx.values import AnyValue, schema_type
from occ.ir.program import Program
from occ.ops.builder import Builder, Value
from occ.ops.limits import MAX_NODES
from occ.targets import TargetArch


class ONNXFrontend:
    def load(
        self,
        source: str | Path | onnx.ModelProto,
        target: TargetArch,
        shapes: Mapping[str, Sequence[int]] | None = None,
        dims: Mapping[str, int] | None = None,
    ) -> Program:
        """Translates a model. `shapes` fixes whole inputs, and `dims` named dimensions."""
        with blame(source_name(source)):
            file = read_model(source if isinstance(source, onnx.ModelProto) else Path(source))
            return translate(file, target, shapes or {}, dims or {})


def translate(
    file: ModelFile,
    target: TargetArch,
    shapes: Mapping[str, Sequence[int]],
    dims: Mapping[str, int],
) -> Program:
    _check_support(file.model)
    graph, builder = file.model.graph, Builder()
    inputs = input_specs(graph, shapes, dims)
    arguments = {spec.name: _add_input(builder, spec) for spec in inputs}
    results = import_main_graph(file, builder, arguments)
    outputs = tuple(_add_output(builder, *pair) for pair in zip(graph.output, results))

    def text() -> str:
        from occ.frontends.onnx.dialect.writer import write_dialect

        return write_dialect(file.model, inputs)

    return ImportedProgram(builder.graph, Signature(inputs, outputs), target, input_text=text)


def source_name(source: str | Path | onnx.ModelProto) -> str:
    return f"model {source.graph.name!r}" if isinstance(source, onnx.ModelProto) else str(source)


def _check_support(model: onnx.ModelProto) -> None:
    opset = opsets_of(model).get("", 0)
    if opset > NEWEST_OPSET:
        raise OccError(f"it uses opset {opset}, and the newest supported is {NEWEST_OPSET}")
    if unsupported := unsupported_operators(model):
        listed = ", ".join(
            f"{name} ({count} node{'s' * (count > 1)})"
            for name, count in sorted(unsupported.items())
        )
        raise OccError(f"unsupported operators at opset {opset}: {listed}")
    if expanded_size(model) > MAX_NODES:
        raise OccError(f"with its functions expanded, it is past the limit of {MAX_NODES:,} nodes")
    if not model.graph.output:
        raise OccError("the graph has no outputs")


def _add_input(builder: Builder, spec: TensorSpec) -> Value:
    with blame(f"input {spec.name!r}"):
        type = element_type(spec.dtype)
    return builder.declared_input(spec, type)


def _add_output(builder: Builder, info: onnx.ValueInfoProto, value: AnyValue) -> TensorSpec:
    name = str(info.name)
    if not isinstance(value, Value):
        kind = schema_type(value)
        raise OccError(f"output {name!r} is {kind}, and a compiled model returns only tensors")
    if (declared := info.type.tensor_type.elem_type) and declared != value.type.code:
        wanted, found = type_name(declared), type_name(value.type.code)
        raise OccError(f"output {name!r} is declared as {wanted}, but is {found}")
    return builder.declared_output(name, value)
