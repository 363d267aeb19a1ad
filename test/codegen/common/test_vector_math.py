"""The transcendental functions, against wider floats, over a sample of all the operands."""

import math
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.kernel_cases import Case, given
from support.machines import HOST, on_each_machine

MAX_ULP = 4
FUNCTIONS = {
    "Erf": lambda x: np.vectorize(math.erf)(x.astype(np.float64)),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    **{name: getattr(np, name.lower()) for name in ("Exp", "Log", "Sin", "Cos", "Tan")},
    **{name: getattr(np, name.lower()) for name in ("Sinh", "Cosh", "Tanh")},
    **{f"A{f}": getattr(np, f"arc{f}") for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
WIDER = {np.float32: np.float64, np.float64: np.longdouble}

# Where a function overflows, underflows, saturates or changes from one formula to another.
_EDGES = [2.0**-149, 2.0**-126, 0.5**0.5, 0.875, 1, 2**0.5, 4, 9.01, 10, 17, 87.33654, 88.72284]
_EDGES += [103.27893, 103.97208, 176, np.finfo(np.float32).max, 20, 40, 2.0**12, 2.0**20, 2.0**27]
_EDGES += [math.tan(math.pi / 8), *(n * math.pi / 2 for n in (0.5, 1, 2, 29, 204551))]
_WIDE_EDGES = [2.0**-1074, 2.0**-1022, 708.3964185, 709.7827129, 710.4758601, 745.1332191, 1418]


def sample(dtype=np.float32):
    bits = np.dtype(f"i{np.dtype(dtype).itemsize}")
    spread = np.arange(2**16 - 1, dtype=bits) * (np.iinfo(bits).max // (2**16 - 1) - 1)
    edges = dtype(_EDGES + _WIDE_EDGES * (dtype is np.float64))
    near_edges = edges.view(bits)[:, None] + np.arange(-200, 201, dtype=bits)
    ordinary = dtype([*np.linspace(0, 12, 50_003), np.inf, np.nan]).view(bits)
    x = np.concatenate([spread, near_edges.ravel(), ordinary]).view(dtype)
    return np.concatenate([x, -x])


def all_functions(dtype):
    nodes = " ".join(f"y{name} = {name}(x)" for name in FUNCTIONS)
    return Case(nodes, x=given("n", dtype=dtype)).model()


@pytest.fixture(scope="module", params=WIDER)
def truth(request):
    x = sample(request.param)
    with np.errstate(all="ignore"):
        wide = x.astype(WIDER[request.param])
        exact = {name: function(wide) for name, function in FUNCTIONS.items()}
    return x, exact


def assert_accurate(results, x, exact, most=MAX_ULP):
    for name, want in exact.items():
        got = results[f"y{name}"]
        with np.errstate(all="ignore"):
            rounded = want.astype(got.dtype)
            ulp = np.spacing(np.abs(rounded).clip(max=np.finfo(got.dtype).max / 2))
            error = np.where(got == rounded, 0, np.abs(got - want) / ulp)
        is_number = ~np.isnan(want)
        assert (np.isnan(got) != is_number).all(), name
        assert (np.signbit(got) == np.signbit(want))[is_number].all(), name
        worst = np.argmax(error := np.where(is_number, np.nan_to_num(error, nan=np.inf), 0))
        assert error[worst] <= most, f"{name}({x[worst]}) is {got[worst]}, not {want[worst]}"


@on_each_machine
def test_vectors(machine, truth):
    x, exact = truth
    assert_accurate(machine.compile(all_functions(x.dtype))({"x": x}), x, exact)


def test_scalars_have_the_same_bits_as_vectors(truth):
    model, feeds = all_functions(truth[0].dtype), {"x": truth[0]}
    plain, default = (HOST.compile(model, name)(feeds) for name in ("plain", "default"))
    for name in plain:
        np.testing.assert_array_equal(plain[name], default[name], name)


@on_each_machine
@pytest.mark.parametrize("dtype", WIDER)
def test_powers_and_remainders(machine, dtype):
    random = np.random.default_rng(0)
    special = [0, 1, 0.5, 2, 3, 1 + 2.0**-20, 1e-40, 1e9, 3e38, np.inf, np.nan]
    values = [*special, *range(4, 40), *random.uniform(0, 12, 40), *random.uniform(0, 900, 20)]
    x, p = (a.ravel() for a in np.meshgrid(*[dtype([*values, *np.negative(values)])] * 2))
    operand = given("n", dtype=dtype)
    case = Case("yPow = Pow(x, p) yMod = Mod <fmod = 1> (x, p)", x=operand, p=operand)
    results = machine.compile(case.model())({"x": x, "p": p})
    with np.errstate(all="ignore"):
        exact = WIDER[dtype](x) ** p
        assert_accurate(results, np.c_[x, p], {"Pow": exact}, 2)
        assert_accurate(results, np.c_[x, p], {"Mod": np.fmod(x, p)}, 0)
        is_held = (x % 1 == 0) & (p % 1 == 0) & (p > 0) & (abs(exact) < 1 / np.finfo(dtype).eps)
    np.testing.assert_array_equal(results["yPow"][is_held], exact[is_held])


def test_the_common_functions_leave_no_call(command):
    onnx.save(Case("e = Exp(x) t = Tanh(e) y = Erf(t)", x=given(999)).model(), "net.onnx")
    command("compile", "net.onnx", "-o", "net.so", "-q")
    assert not re.search(rb"occ_(exp|tanh|erf)_", Path("net.so").read_bytes())
