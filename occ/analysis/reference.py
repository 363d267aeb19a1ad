"""The implementations that a compiled model is compared with."""

import importlib.util
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import onnx

from occ.errors import OccError
from occ.frontends.onnx.model_file import read_model

ONNXRUNTIME, ONNX_REFERENCE = "onnxruntime", "onnx.reference"


def default_reference() -> str:
    return ONNXRUNTIME if importlib.util.find_spec("onnxruntime") else ONNX_REFERENCE


def whole_model(path: Path) -> onnx.ModelProto:
    """The model with all its weights in memory."""
    return onnx.load(path, "protobuf") if path.suffix.lower() == ".onnx" else read_model(path).model


def run_reference(
    reference: str, model: Path | onnx.ModelProto, inputs: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    run = _run_onnxruntime if reference == ONNXRUNTIME else _run_evaluator
    try:
        return {name: np.asarray(output) for name, output in run(model, dict(inputs))}
    except Exception as error:  # each has exceptions of its own, with no common base
        other = ONNX_REFERENCE if reference == ONNXRUNTIME else ONNXRUNTIME
        cause = " ".join(str(error).split())[:400]
        message = f"{reference} cannot run the model: {cause}"
        raise OccError(message, f"--reference {other}") from None


def _run_onnxruntime(model: Path | onnx.ModelProto, inputs: dict[str, np.ndarray]) -> Iterable:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    # Its fusions change the numbers, and the model as written is what is being checked.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if isinstance(model, Path) and model.suffix.lower() != ".onnx":
        model = whole_model(model)
    source = model if isinstance(model, Path) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return zip((output.name for output in session.get_outputs()), session.run(None, inputs))


def _run_evaluator(model: Path | onnx.ModelProto, inputs: dict[str, np.ndarray]) -> Iterable:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(whole_model(model) if isinstance(model, Path) else model)
    with np.errstate(all="ignore"):
        return zip(evaluator.output_names, evaluator.run(None, inputs))
