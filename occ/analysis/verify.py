"""Compares a compiled ONNX model with a reference implementation."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from occ.analysis.compare import Difference, compare
from occ.analysis.divergence import Divergence, first_divergence
from occ.analysis.reference import run_reference, whole_model
from occ.driver.compiler import CPUCompiler
from occ.driver.isolation import run_isolated
from occ.driver.progress import ignore
from occ.driver.source import Choices
from occ.errors import OccError


@dataclass(frozen=True)
class Trial:
    """A model, its inputs, and how to judge it."""

    path: Path
    inputs: Mapping[str, np.ndarray]
    reference: str
    tolerance: float | None

    def judge(self, outputs: Mapping[str, np.ndarray]) -> list[Difference]:
        """How far the compiled model's outputs are from the reference's."""
        return self._differences(outputs, self.path)

    def locate(self, wrong: Difference, compiler: CPUCompiler, sizes: Choices) -> Divergence | None:
        def probe(model: onnx.ModelProto) -> Difference | None:
            def work(_: object) -> list[Difference]:
                compiled = compiler.jit(model, shapes=sizes.shapes, dims=sizes.dims)
                return self._differences(compiled.run(self.inputs), model)

            try:
                differences = run_isolated(work, ignore, str(self.path))
            except OccError:  # such as for a node that returns a sequence
                return None
            return max(differences, key=lambda d: (not d.passed, d.error), default=None)

        try:
            model = whole_model(self.path)
        except onnx.checker.ValidationError as error:
            raise OccError(
                f"{self.path}: cannot look for the node that diverges: {error}"
            ) from None
        return first_divergence(model, wrong, probe)

    def _differences(
        self, outputs: Mapping[str, np.ndarray], model: Path | onnx.ModelProto
    ) -> list[Difference]:
        expected = run_reference(self.reference, model, self.inputs)
        return [compare(name, got, expected[name], self.tolerance) for name, got in outputs.items()]
