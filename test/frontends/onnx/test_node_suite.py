"""ONNX's own node tests, run through occ.onnx_backend.

With OCC_FULL_SUITE=1, every case runs as it is written, and some of each operator's also run in
other ways. Without it, one case of each operator runs.
"""

import os
import re
import tomllib
import warnings
from collections import defaultdict
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from support.gpus import GPUS, REAL_GPU
from support.onnx_models import FULL, refused, with_constants, with_symbolic_shapes

import occ
from occ import onnx_backend

# How many of each operator's cases run in each way.
ALL = 10_000
VARIANTS = {"written": ALL, "constant": 3, "symbolic": 1, "plain": 1} if FULL else {"written": 1}
# Every so many of the cases run on GPUs. OCC_TEST_NODE_STEP=1 takes them all.
GPU_STEP = int(os.environ.get("OCC_TEST_NODE_STEP", 23 if FULL else 97))
# With 16 lanes, lavapipe 26.2 overruns its stack as it compiles these cases' 64-bit products.
CRASHING_LAVAPIPE = r"^(sin|cos|tan)(_|$)|pack_|window.*expanded|nonmaxsuppression|reflection_pad"
FAILURES = tomllib.loads(Path(__file__).with_name("node_suite_failures.toml").read_text())["group"]


@cache
def all_cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name.removeprefix("test_"): case for case in load_model_tests(kind="node")}


def chosen_cases():
    """Expanded functions count as one operator. Each operator's cases are taken evenly."""
    by_operator = defaultdict(list)
    for name, case in all_cases().items():
        nodes = case.model.graph.node
        by_operator[nodes[0].op_type if len(nodes) == 1 else None].append(name)
    for variant, most in VARIANTS.items():
        for names in by_operator.values():
            if variant == "constant":
                names = [name for name in names if len(all_cases()[name].model.graph.input) > 1]
            yield from ((name, variant) for name in names[:: -(-len(names) // most) or 1])


def arrays(values):
    if isinstance(values, list | tuple):
        return [arrays(value) for value in values]
    if isinstance(values, onnx.TensorProto):
        return onnx.numpy_helper.to_array(values)
    return None if values is None else np.asarray(values)


def run_case(case, variant, **options):
    ((inputs, outputs),) = case.data_sets
    model, feeds = case.model, dict(zip((x.name for x in case.model.graph.input), arrays(inputs)))
    if variant == "symbolic":
        model = with_symbolic_shapes(model)
    if variant == "constant":
        operands = [x.name for x in model.graph.input[1:] if x.type.HasField("tensor_type")]
        model, feeds = with_constants(model, feeds, operands)
    pipeline = "plain" if variant == "plain" else None
    results = onnx_backend.run_model(model, feeds, pipeline=pipeline, threads=1, **options)
    Runner.assert_similar_outputs(arrays(outputs), results, case.rtol, case.atol)


@cache
def warm_up(target):
    """Or each child would load the runtime and the passes anew."""
    occ.CPUCompiler(target).jit(all_cases()["abs"].model)


def known_failure(name, variant):
    groups = (group for group in FAILURES if variant in group.get("variants", [variant]))
    return next((g for g in groups if any(fnmatchcase(name, p) for p in g["cases"])), None)


@pytest.mark.parametrize(("name", "variant"), list(chosen_cases()))
def test_case(name, variant):
    group = known_failure(name, variant)
    if group is None:
        return run_case(all_cases()[name], variant)
    with refused(group["error"]) if "error" in group else pytest.raises(AssertionError):
        for _ in range(8):  # a few random bits may come out as expected by chance
            run_case(all_cases()[name], variant)
    pytest.xfail(group["why"])


@pytest.mark.parametrize(
    "name", [x for x in all_cases() if not known_failure(x, "written")][::GPU_STEP]
)
def test_case_on_a_gpu(name):
    case = all_cases()[name]
    is_wide = len(name) % 2 and not re.search(CRASHING_LAVAPIPE, name)
    gpu = GPUS[REAL_GPU or ("vulkan-16" if is_wide else "vulkan-4")]
    warm_up(gpu.target)
    gpu.within(lambda: run_case(case, "written", target=gpu.target))


def test_every_listed_failure_exists():
    patterns = [pattern for group in FAILURES for pattern in group["cases"]]
    assert [p for p in patterns if not any(fnmatchcase(name, p) for name in all_cases())] == []
