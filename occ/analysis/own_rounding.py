"""Judges a model that rounds on purpose by how far its own rounding moves its outputs.

Two right implementations of such a model differ by much more than float32's error: one keeps an
intermediate value wider, or a last bit tips a quantiser by a whole step. So the reference runs
again with noise of that size, and a result may be a few times as far from it as those runs are.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto

from occ.analysis.compare import Difference
from occ.analysis.reference import run_reference
from occ.analysis.terms import Nudge
from occ.frontends.onnx.structure import all_nodes, opsets_of

_SEEDS, _MARGIN = 3, 4
_MIN_SLICE = 32  # elements, for their mean square to say much
_FLOOR = 1 / 64  # of the whole output's noise, for a slice that the runs happen not to move

# Relative noise that is as large as the error of each rounding, or a little larger.
_NOISE = {"f16": 2.0**-10, "bf16": 2.0**-7, "int8": 2.0**-6, "int4": 2.0**-3}
_NOISE["ane"] = 2.0**-8  # which rounds every result to float16, and may sum in it too
_LAST_BITS = 2.0**-14  # enough to tip every quantiser that float32's errors could


def coarse_tolerance(options: Sequence[str | None]) -> float | None:
    """Of the largest element, where the options round and no reference can be run with noise."""
    return _MARGIN * max(_NOISE.get(kind or "", 0) for kind in options) or None


def _quantized_input(node: onnx.NodeProto) -> int | None:
    """The input whose last bits decide how a quantiser rounds: its value, or else a scale."""
    if node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear", "DynamicQuantizeMatMul"):
        return 0
    return 1 if node.op_type.startswith("QLinear") or node.op_type == "QGemm" else None


def _may_round_activations(node: onnx.NodeProto) -> bool:
    levels = (x.i for x in node.attribute if x.name == "accuracy_level")
    return node.op_type == "MatMulNBits" and next(levels, 0) == 4


def _has_float16(model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto]) -> bool:
    types = [x.data_type for x in model.graph.initializer]
    types += [x.type.tensor_type.elem_type for x in model.graph.input]
    types += [x.i if x.name == "to" else x.t.data_type for n in nodes for x in n.attribute]
    return TensorProto.FLOAT16 in types


@dataclass(frozen=True)
class Rounding:
    fraction: float  # by which inputs and weights are nudged
    has_steps: bool

    @staticmethod
    def of(model: onnx.ModelProto, options: Sequence[str | None]) -> "Rounding | None":
        """`options` are the compile's `--precision` and `--quantize`."""
        bodies = (function.node for function in model.functions)
        nodes = list(all_nodes(itertools.chain(model.graph.node, *bodies)))
        kinds = [*options, "f16" if _has_float16(model, nodes) else None]
        has_steps = any(_quantized_input(node) is not None for node in nodes)
        fraction = max(_NOISE.get(kind or "", 0) for kind in kinds)
        if fraction or has_steps or any(map(_may_round_activations, nodes)):
            return Rounding(max(fraction, _LAST_BITS), has_steps)
        return None

    def runs(
        self, reference: str, model: onnx.ModelProto, path: Path, inputs: Mapping[str, np.ndarray]
    ) -> Iterator[dict[str, np.ndarray]]:
        def operand(node: onnx.NodeProto) -> tuple[int, float] | None:
            if _may_round_activations(node):
                return 0, _NOISE["int8"] / 2
            return (
                None if (position := _quantized_input(node)) is None else (position, self.fraction)
            )

        opset = opsets_of(model).get("", 0)
        for seed, sign in itertools.product(range(_SEEDS), (1, -1)):
            nudge = Nudge(sign * self.fraction, np.random.default_rng(seed), opset, operand)
            yield run_reference(reference, nudge.model(model), path, nudge.arrays(inputs))

    def judge(
        self, strict: Difference, got: np.ndarray, want: np.ndarray, runs: Sequence[np.ndarray]
    ) -> Difference:
        """The worst of the measures, each over the output's largest magnitude."""
        if not np.isfinite(strict.error) or any(run.shape != want.shape for run in runs):
            return strict
        exact = want.astype(np.float64)
        with np.errstate(all="ignore"):
            ours, *theirs = (
                np.nan_to_num(abs(x.astype(np.float64) - exact), posinf=0) for x in (got, *runs)
            )
        noise = np.sqrt(np.mean(np.square(theirs), 0))
        measures = [("the worst element", ours.max(), np.max(theirs))]
        measures.append(("the root mean square", _rms(ours), _rms(noise)))
        # A quantiser's steps are too few and too large to be counted in a part of the output.
        for axis in () if self.has_steps else range(want.ndim):
            if want.size >= _MIN_SLICE * want.shape[axis]:
                others = tuple(k for k in range(want.ndim) if k != axis)
                errors, limits = _rms(ours, others), _rms(noise, others) + _FLOOR * _rms(noise)
                worst = int(np.argmax(errors / np.maximum(limits, np.finfo(float).tiny)))
                measures.append((f"index {worst} of axis {axis}", errors[worst], limits[worst]))
        if not all(limit > 0 for _, _, limit in measures):
            return strict
        name, error, limit = max(measures, key=lambda measure: measure[1] / measure[2])
        scale = np.abs(exact[np.isfinite(exact)]).max(initial=0) or 1
        detail = f"{name}, against the model's own rounding; {strict.detail}"
        return Difference(strict.name, float(error / scale), float(_MARGIN * limit / scale), detail)


def _rms(x: np.ndarray, axes: tuple[int, ...] | None = None) -> np.ndarray:
    return np.asarray(np.sqrt(np.mean(np.square(x), axes)))
