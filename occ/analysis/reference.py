"""The implementations that a compiled model is compared with."""

import importlib.util
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from occ.errors import OccError
from occ.frontends.onnx.external_data import external_locations, external_tensors, locate
from occ.frontends.onnx.labels import without_strings
from occ.frontends.onnx.model_file import map_file, read_model
from occ.frontends.onnx.tensor_reader import TensorReader

ONNXRUNTIME, ONNX_REFERENCE = "onnxruntime", "onnx.reference"
_PROTOBUF_BYTES = 2**31 - 2**20  # what one message can hold, with room to spare


def default_reference() -> str:
    return ONNXRUNTIME if importlib.util.find_spec("onnxruntime") else ONNX_REFERENCE


def open_model(path: Path) -> onnx.ModelProto:
    """The model with the weights that its own file holds. External data stays where it is."""
    if path.suffix.lower() == ".onnx":
        return without_strings(onnx.load(path, "protobuf", load_external_data=False))
    return without_strings(read_model(path).model)


def with_external_data(model: onnx.ModelProto, path: Path) -> onnx.ModelProto:
    """A copy that holds all its weights. onnx's own loader refuses the links of a model cache."""
    whole, reader = onnx.ModelProto(), TensorReader(path)
    whole.CopyFrom(model)
    for tensor in list(external_tensors(whole)):
        tensor.raw_data = bytes(reader.external(tensor))
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
    return whole


def run_reference(
    reference: str, model: onnx.ModelProto, path: Path, inputs: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The model's external data lies beside `path`."""
    run = _run_onnxruntime if reference == ONNXRUNTIME else _run_evaluator
    try:
        return {name: _as_array(output) for name, output in run(model, path, dict(inputs))}
    except Exception as error:  # each has exceptions of its own, with no common base
        other = ONNX_REFERENCE if reference == ONNXRUNTIME else ONNXRUNTIME
        cause = " ".join(str(error).split())[:400]
        message = f"{reference} cannot run the model: {cause}"
        raise OccError(message, f"--reference {other}") from None


def _as_array(output: Any) -> np.ndarray:
    """ZipMap gives a dict for each row."""
    if isinstance(output, list) and output and isinstance(output[0], dict):
        return np.array([list(row.values()) for row in output], np.float32)
    return np.asarray(output)


def _run_onnxruntime(model: onnx.ModelProto, path: Path, inputs: dict[str, np.ndarray]) -> Iterable:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Its fusions change the numbers, and the model as written is what is being checked.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    locations = external_locations(model)
    files = [map_file(locate(path, location)) for location in locations]
    if sum(map(len, files)) + model.ByteSize() < _PROTOBUF_BYTES:
        model = with_external_data(model, path) if files else model
    else:
        options.add_external_initializers_from_files_in_memory(
            locations, files, list(map(len, files))
        )
    source = model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return zip((output.name for output in session.get_outputs()), session.run(None, inputs))


def _run_evaluator(model: onnx.ModelProto, path: Path, inputs: dict[str, np.ndarray]) -> Iterable:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(with_external_data(model, path))
    with np.errstate(all="ignore"):
        return zip(evaluator.output_names, evaluator.run(None, inputs))
