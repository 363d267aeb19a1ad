"""Both pipelines agree with ONNX Runtime, and so with each other, on random graphs.

OCC_TEST_SEEDS=1000:2000 tries more of them. A failure prints its graph as a `Case`.
"""

import os
from dataclasses import replace

import pytest
from properties.random_graphs import RandomGraph
from support.gpus import SHARING
from support.kernel_cases import check
from support.machines import MACHINES
from support.onnx_models import FULL


def seeds(default):
    return range(*map(int, os.environ.get("OCC_TEST_SEEDS", default).split(":")))


SEEDS, GPU_SEEDS = seeds("0:120" if FULL else "0:16"), seeds("0:16" if FULL else "0:8")
_PER_MODEL = 8


@pytest.mark.parametrize("first", SEEDS[::_PER_MODEL])
def test_random_graphs(first):
    cases = [RandomGraph(seed).case() for seed in range(first, first + _PER_MODEL)]
    machines = list(MACHINES.values())
    machine = machines[first // _PER_MODEL % len(machines)]
    for pipeline in "plain", "default":
        check(replace(machine, part=None), cases, pipeline)


@pytest.mark.parametrize("first", GPU_SEEDS[::_PER_MODEL])
@pytest.mark.parametrize("name", SHARING)
def test_random_graphs_on_gpus(name, first):
    first += 1000 * list(SHARING).index(name)
    cases = [RandomGraph(seed).case() for seed in range(first, first + _PER_MODEL)]
    check(replace(SHARING[name], part=None), cases)
