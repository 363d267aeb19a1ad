"""From an ONNX model to a program."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx

from occ.abi.signature import Signature, TensorSpec
from occ.errors import OccError, UsageError, blame
from occ.frontends.common.parsing import Parsed
from occ.frontends.common.protocol import Choices, Frontend, ImportedProgram
from occ.frontends.onnx.element_types import element_type, type_name
from occ.frontends.onnx.external_data import external_locations
from occ.frontends.onnx.importer import import_main_graph
from occ.frontends.onnx.interface import input_specs
from occ.frontends.onnx.labels import labels_by_tensor, without_strings
from occ.frontends.onnx.model_file import ModelFile, read_model
from occ.frontends.onnx.structure import opsets_of
from occ.frontends.onnx.support import NEWEST_OPSET, expanded_size, unsupported_operators
from occ.frontends.onnx.values import AnyValue, schema_type
from occ.ir.program import Program
from occ.ops.builder import Builder, Value
from occ.ops.limits import MAX_NODES
from occ.targets import TargetArch


class ONNXFrontend(Frontend):
    def translate(self, source: Any, target: TargetArch, choices: Choices) -> Program:
        """Takes a path, an `onnx.ModelProto`, or the `onnx` dialect."""
        with blame(_name_of(source)):
            return _translate(_read(source), target, choices)

    def weights_files(self, model: Path) -> list[Path]:
        return [model.parent / location for location in external_locations(read_model(model).model)]


def _name_of(source: Any) -> str:
    if isinstance(source, onnx.ModelProto):
        return f"model {source.graph.name!r}"
    if not isinstance(source, Parsed | str | os.PathLike):
        raise UsageError(
            f"cannot compile a {type(source).__name__}",
            "a path, an onnx.ModelProto, a PyTorch module or a JAX function",
        )
    return str(source.path if isinstance(source, Parsed) else source)


def _read(source: Parsed | onnx.ModelProto | str | Path) -> ModelFile:
    if isinstance(source, Parsed):
        from occ.frontends.onnx.dialect.reader import read_function

        return ModelFile(read_function(source.function, source.path))
    return read_model(source if isinstance(source, onnx.ModelProto) else Path(source))


def _translate(file: ModelFile, target: TargetArch, choices: Choices) -> Program:
    _check_support(file.model)
    named, scored = labels_by_tensor(file.model.graph)
    numbered = replace(file, model=without_strings(file.model))
    graph, builder = numbered.model.graph, Builder()
    inputs = input_specs(graph, choices.shapes, choices.dims)
    arguments = {spec.name: _add_input(builder, spec) for spec in inputs}
    results = import_main_graph(numbered, builder, arguments)
    outputs = tuple(_add_output(builder, *pair) for pair in zip(graph.output, results))
    outputs = tuple(replace(x, labels=(named | scored).get(x.name, ())) for x in outputs)

    def text() -> str:
        from occ.frontends.onnx.dialect.writer import write_dialect

        return write_dialect(file.model, inputs)

    return ImportedProgram(builder.graph, Signature(inputs, outputs), target, input_text=text)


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
