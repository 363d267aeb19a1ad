"""ONNX's own node tests, run through occ.onnx_backend.

Every case runs as it is written. OCC_FULL_SUITE=1 also runs each with symbolic shapes, with its
operands as constants, and through the plain pipeline.
"""

import os
import tomllib
import warnings
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from frontends.onnx.harness import refused, with_constants, with_symbolic_shapes
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

from occ import onnx_backend

FULL = os.environ.get("OCC_FULL_SUITE") == "1"
VARIANTS = ["written", "symbolic", "constant", "plain"] if FULL else ["written"]
FAILURES = tomllib.loads(Path(__file__).with_name("node_suite_failures.toml").read_text())["group"]


@cache
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}


def arrays(values):
    if isinstance(values, list | tuple):
        return [arrays(value) for value in values]
    if isinstance(values, onnx.TensorProto):
        return onnx.numpy_helper.to_array(values)
    return None if values is None else np.asarray(values)


def run_case(case, variant):
    ((inputs, outputs),) = case.data_sets
    model, feeds = case.model, dict(zip((x.name for x in case.model.graph.input), arrays(inputs)))
    if variant == "symbolic":
        model = with_symbolic_shapes(model)
    if variant == "constant":
        operands = [x.name for x in model.graph.input[1:] if x.type.HasField("tensor_type")]
        model, feeds = with_constants(model, feeds, operands)
    pipeline = "plain" if variant == "plain" else "default"
    results = onnx_backend.run_model(model, feeds, pipeline=pipeline, threads=1)
    Runner.assert_similar_outputs(arrays(outputs), results, case.rtol, case.atol)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", all_cases())
def test_case(name, variant):
    groups = (group for group in FAILURES if variant in group.get("variants", [variant]))
    group = next((g for g in groups if any(fnmatchcase(name, p) for p in g["cases"])), None)
    if group is None:
        return run_case(all_cases()[name], variant)
    with refused(group["error"]) if "error" in group else pytest.raises(AssertionError):
        run_case(all_cases()[name], variant)
    pytest.xfail(group["why"])


def test_every_listed_failure_exists():
    patterns = [pattern for group in FAILURES for pattern in group["cases"]]
    assert [p for p in patterns if not any(fnmatchcase(name, p) for name in all_cases())] == []
