"""PyTorch's own operator samples: each gives the right values, or is refused with a message.

The full suite takes a seeded share of the samples of every fifth operator, in each type.
`OCC_OP_DB=20` takes that many of every operator, and `OCC_OP_DB=all` every sample.
"""

import os
import re
import tomllib
from functools import cache
from pathlib import Path

import pytest
import torch
from frontends.pytorch.op_db_extremes import extreme_samples
from frontends.pytorch.op_db_judge import fault
from frontends.pytorch.op_db_runs import outcomes
from frontends.pytorch.op_db_samples import TYPES, draw, is_elementwise, operators
from torch._export import utils as export_utils

from occ import OccError

SHARE = 4
WANTED = os.environ.get("OCC_OP_DB", "")
IS_FULL = bool(WANTED or os.environ.get("OCC_FULL_SUITE"))
REFUSED = tomllib.loads(Path(__file__).with_name("op_db_refused.toml").read_text())

NAMES = list(operators())[:: 1 if WANTED else 5] if IS_FULL else ["arange", "lerp", "lgamma"]
ELEMENTWISE = [n for n in NAMES if is_elementwise(operators()[n])] if IS_FULL else ["remainder"]
WITHOUT_A_REFERENCE = {
    *("byte", "char", "short", "int", "long"),  # C++ leaves a float out of range undefined
    "lcm",  # eager mode dies of the lowest integer
    # Eager mode overflows into NaN, loses the phase or loops 2^63 times: see test_special.py.
    *(n for n in operators() if re.search(r"polygamma|zeta|chebyshev|bessel_([jy].|k1)", n)),
}

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def quick_exports(monkeypatch):
    """Each export looks up all of PyTorch's operators 52 times, unless once is made to do."""
    once = cache(export_utils._materialize_cpp_cia_ops)
    monkeypatch.setattr(export_utils, "_materialize_cpp_cia_ops", once)
    with torch.random.fork_rng():
        yield


def refusals(samples):
    """Asserts that no sample is wrong or crashes, and gives those that are refused."""
    faults, refused = [], {}
    for sample, outcome in outcomes(samples):
        if isinstance(outcome, OccError) and "cannot be translated" not in outcome.message:
            refused[sample] = outcome.message
        elif found := repr(outcome) if isinstance(outcome, Exception) else fault(sample, outcome):
            faults.append(f"{sample}: {found}")
    assert not faults, "\n".join(faults)
    return refused


@pytest.mark.parametrize("name", NAMES)
def test_no_sample_is_wrong_and_no_more_are_refused(name):
    most = None if WANTED == "all" else int(WANTED or SHARE)
    samples = [sample for dtype in TYPES for sample in draw(operators()[name], dtype, most)]
    refused = [f"{x}: {cause}" for x, cause in refusals(samples).items() if x.rank < SHARE]
    assert len(refused) <= REFUSED.get(name, 0), "\n".join(refused)


@pytest.mark.parametrize(
    "name", [n for n in ELEMENTWISE if n not in REFUSED and n not in WITHOUT_A_REFERENCE]
)
def test_extreme_values_are_right(name):
    types = (torch.float32, torch.float16, torch.float64, torch.int8, torch.uint8, torch.int64)
    refusals([sample for dtype in types for sample in extreme_samples(operators()[name], dtype)])
