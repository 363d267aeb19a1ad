"""The transcendental functions, against float64 over a sample of all the float32s."""

import math

import numpy as np
import pytest
from support.kernel_cases import Case, given
from support.machines import HOST, on_each_machine

MAX_ULP = 4
FUNCTIONS = {
    "Exp": np.exp,
    "Log": np.log,
    "Tanh": np.tanh,
    "Erf": np.vectorize(math.erf),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
ALL = Case(" ".join(f"y{name} = {name}(x)" for name in FUNCTIONS), x=given("n"))

# Where a function overflows, underflows, saturates or changes from one formula to another.
_EDGES = [2.0**-149, 2.0**-126, 0.5**0.5, 0.875, 1, 2**0.5, 4, 9.01, 10, 17, 87.33654, 88.72284]
_EDGES += [103.27893, 103.97208, 176, np.finfo(np.float32).max]


def sample():
    spread = np.arange(0, 2**31, 16411, np.int32)
    near_edges = np.float32(_EDGES).view(np.int32)[:, None] + np.arange(-200, 201, dtype=np.int32)
    ordinary = np.float32([*np.linspace(0, 12, 100_003), np.inf, np.nan]).view(np.int32)
    x = np.concatenate([spread, near_edges.ravel(), ordinary]).view(np.float32)
    return np.concatenate([x, -x])


@pytest.fixture(scope="module")
def truth():
    x = sample()
    with np.errstate(all="ignore"):
        return x, {name: function(x.astype(np.float64)) for name, function in FUNCTIONS.items()}


def assert_accurate(results, x, exact, most=MAX_ULP):
    for name, want in exact.items():
        got = results[f"y{name}"]
        with np.errstate(all="ignore"):
            rounded = want.astype(np.float32)
            ulp = np.spacing(np.abs(rounded).clip(max=2.0**127))
            error = np.where(got == rounded, 0, np.abs(got - want) / ulp)
        is_number = ~np.isnan(want)
        assert (np.isnan(got) != is_number).all(), name
        assert (np.signbit(got) == np.signbit(want))[is_number].all(), name
        worst = np.argmax(np.where(is_number, np.nan_to_num(error, nan=np.inf), 0))
        assert error[worst] <= most, f"{name}({x[worst]}) is {got[worst]}, not {want[worst]}"


@on_each_machine
def test_vectors(machine, truth):
    x, exact = truth
    assert_accurate(machine.compile(ALL.model())({"x": x}), x, exact)


def test_scalars_have_the_same_bits_as_vectors(truth):
    feeds = {"x": truth[0]}
    plain, default = (HOST.compile(ALL.model(), name)(feeds) for name in ("plain", "default"))
    for name in plain:
        np.testing.assert_array_equal(plain[name], default[name], name)
