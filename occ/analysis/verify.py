"""Compares a compiled ONNX model with a reference implementation."""

import itertools
import math
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from occ.analysis.compare import Difference, compare, is_float
from occ.analysis.divergence import Divergence, first_divergence
from occ.analysis.own_rounding import Rounding
from occ.analysis.reference import open_model, run_reference, with_external_data
from occ.analysis.terms import estimates
from occ.driver.compiler import CPUCompiler
from occ.driver.staging import temporary_folder
from occ.errors import OccError
from occ.frontends.common.protocol import Choices
from occ.frontends.onnx.structure import all_nodes, names_read, running_order
from occ.runtime.library import CPURuntimeExecutor

_ROUNDS = 4
_COARSE = "against the largest element: the reference cannot run the model with nudged weights"
# A fast transform mixes all its terms, even for a bin in which they cancel whatever the signal.
_SPECTRAL = {"DFT", "STFT"}
_RANDOM = {
    *("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike"),
    *("Bernoulli", "Multinomial"),
}


@dataclass(frozen=True)
class Trial:
    """A model, its inputs, and how to judge it."""

    path: Path
    inputs: Mapping[str, np.ndarray]
    reference: str
    tolerance: float | None
    options: tuple[str | None, ...] = ()  # `--precision` and `--quantize`

    def judge(self, outputs: Mapping[str, np.ndarray]) -> list[Difference]:
        """How far the compiled model's outputs are from the reference's."""
        return self._differences(outputs, open_model(self.path))

    def locate(self, wrong: Difference, compiler: CPUCompiler, sizes: Choices) -> Divergence | None:
        assert compiler.target
        suffix = compiler.target.library_suffix

        def probe(model: onnx.ModelProto) -> Difference | None:
            # Only the compile is forked, since no GPU's driver works in a forked child.
            try:
                with temporary_folder() as folder:
                    library = folder / f"model{suffix}"
                    compiler.compile(model, library, shapes=sizes.shapes, dims=sizes.dims)
                    with CPURuntimeExecutor(library) as compiled:
                        differences = self._differences(compiled.run(self.inputs), model)
            except OccError:  # such as for a node that returns a sequence
                return None
            return max(differences, key=lambda d: (not d.passed, d.error), default=None)

        return first_divergence(with_external_data(open_model(self.path), self.path), wrong, probe)

    def _differences(
        self, outputs: Mapping[str, np.ndarray], model: onnx.ModelProto
    ) -> list[Difference]:
        expected = run_reference(self.reference, model, self.path, self.inputs)
        if strangers := [name for name in outputs if name not in expected]:
            raise OccError(
                f"{self.path}: has no output '{strangers[0]}', as the compiled model has"
            )
        found = self._by_terms(outputs, expected, model)
        if (
            self.tolerance is None
            and not all(each.passed for each in found)
            and (rounding := Rounding.of(model, self.options))
        ):
            with suppress(OccError):  # if the reference cannot run the noisy model
                runs = list(rounding.runs(self.reference, model, self.path, self.inputs))
                for number, strict in enumerate(found):
                    if not strict.passed:
                        got, want, *others = (x[strict.name] for x in (outputs, expected, *runs))
                        found[number] = rounding.judge(strict, got, want, others)
        return found

    def _by_terms(
        self,
        outputs: Mapping[str, np.ndarray],
        expected: Mapping[str, np.ndarray],
        model: onnx.ModelProto,
    ) -> list[Difference]:
        random, spectral = _downstream(model, _RANDOM), _downstream(model, _SPECTRAL)

        def judged(name: str, terms: np.ndarray | float) -> Difference:
            return compare(name, outputs[name], expected[name], self.tolerance, terms)

        found, unsure = {}, {}
        for name, got in outputs.items():
            if name in random:
                found[name] = _random_difference(name, got, expected[name])
                continue
            # An element's terms are between its own size and the largest, which may settle it.
            found[name] = judged(name, math.inf)
            may_pass = found[name].passed or not expected[name].any()
            if may_pass and is_float(got.dtype) and name not in spectral:
                if _is_clear(strictest := judged(name, 0)):
                    found[name] = strictest
                else:
                    unsure[name] = expected[name]
        rounds = estimates(self.reference, model, self.path, self.inputs, unsure)
        try:
            for terms in itertools.islice(rounds, _ROUNDS if unsure else 0):
                found |= {name: judged(name, terms[name]) for name in unsure}
                if all(_is_clear(found[name]) for name in unsure):
                    break
        except OccError:
            for name in unsure:
                coarse = judged(name, math.inf)
                found[name] = replace(coarse, detail=f"{coarse.detail} ({_COARSE})")
        return list(found.values())


def _is_clear(difference: Difference) -> bool:
    return difference.error <= difference.tolerance / 4


def _downstream(model: onnx.ModelProto, operators: Container[str]) -> set[str]:
    """The main graph's tensors that depend on one of the operators."""
    functions = {(function.domain, function.name): function for function in model.functions}

    def uses(nodes: Iterable[onnx.NodeProto]) -> bool:
        kinds = {(node.domain, node.op_type) for node in all_nodes(nodes)}
        return any(
            uses(functions[kind].node) if kind in functions else kind[1] in operators
            for kind in kinds
        )

    names: set[str] = set()
    for position in running_order(model.graph.node, ()):
        node = model.graph.node[position]
        if uses([node]) or not names.isdisjoint(names_read(node)):
            names.update(filter(None, node.output))
    return names


def _random_difference(name: str, got: np.ndarray, want: np.ndarray) -> Difference:
    if (got.dtype, got.ndim) == (want.dtype, want.ndim):
        return Difference(name, 0.0, 0.0, "random, so only its type and rank are compared")
    detail = f"{got.dtype} of rank {got.ndim}, expected {want.dtype} of rank {want.ndim}"
    return Difference(name, math.inf, 0.0, detail)
