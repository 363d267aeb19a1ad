"""Loads a model into occ or one of its peers. Each is imported only by the process that uses it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np

Arrays = dict[str, np.ndarray]
Run = Callable[[Arrays], list[np.ndarray]]
OCC, ONNX_RUNTIME, OPENVINO = "occ", "ONNX Runtime", "OpenVINO"


@dataclass(frozen=True)
class Engine:
    """An engine and a model for it: a compiled library for occ, an ONNX file for the others."""

    name: str
    path: Path
    threads: int
    precision: str = "f32"
    dynamic: bool = False

    def imported(self) -> ModuleType:
        if self.name == OCC:
            import occ.runtime.library

            return occ
        if self.name == OPENVINO:
            sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or it calls home
            return __import__("openvino")
        return __import__("onnxruntime")

    def load(self, examples: Arrays) -> Run:
        library = self.imported()
        if self.name == OCC:
            model = library.load(self.path, self.threads)
            return lambda inputs: list(model.run(inputs).values())
        if self.name == OPENVINO:
            return self._load_openvino(library.Core(), examples)
        settings = library.SessionOptions()
        settings.intra_op_num_threads = self.threads
        session = library.InferenceSession(self.path, settings, ["CPUExecutionProvider"])
        return lambda inputs: session.run(None, inputs)

    def _load_openvino(self, core: ModuleType, examples: Arrays) -> Run:
        graph = core.read_model(self.path)
        if not self.dynamic:
            graph.reshape({name: array.shape for name, array in examples.items()})
        settings = {
            "INFERENCE_NUM_THREADS": self.threads,
            "INFERENCE_PRECISION_HINT": self.precision,
        }
        request = core.compile_model(graph, "CPU", settings).create_infer_request()
        return lambda inputs: list(
            request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
        )
