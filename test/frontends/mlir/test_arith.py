"""Each operation of arith and math on awkward values, against NumPy."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

FLOATS = np.float32([0, -0.5, 0.49999997, 1, 2.5, -3.5, 8, 1000, 1e-40, np.inf, -np.inf, np.nan])
INTEGERS = np.int8([1, -2, 3, 7, -7, 100, -128, 127])


def every_pair(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def unsigned(function):
    return lambda *xs: function(*(x.view(np.uint8) for x in xs))


def run(build, element, inputs, cases, foreign=0):
    """A case is an operation on %a and %b up to its colon, its result's type, and its values."""
    t = f"tensor<{len(inputs[0])}x{{}}>".format
    lines = [
        f"%r{i} = {op} : {t(element)}" + (f" to {t(result)}" if to else "")
        for i, (op, result, to) in enumerate(
            (op, r.removeprefix("to "), "to " in r) for op, r in cases
        )
    ]
    types = ", ".join(t(result.removeprefix("to ")) for _, result in cases)
    results = ", ".join(f"%r{i}" for i in range(len(cases)))
    head = f"func.func @main(%a: {t(element)}, %b: {t(element)}) -> ({types}) {{"
    text = "\n".join([head, *lines, f"return {results} : {types}", "}"])
    return zip(cases, build(text, foreign)(*inputs))


def check(build, element, inputs, cases, foreign=0, rtol=0.0):
    for case, found in run(build, element, inputs, cases, foreign):
        with np.errstate(all="ignore"):
            wanted = np.asarray(cases[case](*inputs)).astype(found.dtype)
        compare = (
            (lambda *a, **k: assert_allclose(*a, rtol=rtol, **k)) if rtol else assert_array_equal
        )
        compare(found.astype(np.float64), wanted.astype(np.float64), err_msg=case[0])


def test_float_comparisons(build):
    def unordered(a, b):
        return np.isnan(a) | np.isnan(b)

    names = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
    tests = {"ord": lambda a, b: ~unordered(a, b), "uno": unordered}
    for name, test in names.items():
        tests[f"o{name}"] = lambda a, b, test=test: test(a, b) & ~unordered(a, b)
        tests[f"u{name}"] = lambda a, b, test=test: test(a, b) | unordered(a, b)
    cases = {(f"arith.cmpf {name}, %a, %b", "i1"): test for name, test in tests.items()}
    check(build, "f32", every_pair(FLOATS), cases)


def test_exact_float_operations(build):
    binary = {"maxnumf": np.fmax, "minnumf": np.fmin, "maximumf": np.maximum, "remf": np.fmod}
    cases = {(f"arith.{name} %a, %b", "f32"): function for name, function in binary.items()}
    cases |= {
        ("math.round %a", "f32"): lambda a, _: np.copysign(np.floor(abs(a).astype("f8") + 0.5), a),
        ("math.rsqrt %a", "f32"): lambda a, _: 1 / np.sqrt(a),
        ("math.log2 %a", "f32"): lambda a, _: np.log2(a.astype("f8")),
        ("math.log10 %a", "f32"): lambda a, _: np.log10(a.astype("f8")),
        ("math.cbrt %a", "f32"): lambda a, _: np.cbrt(a.astype("f8")),
        ("math.isnan %a", "i1"): lambda a, _: np.isnan(a),
        ("math.isinf %a", "i1"): lambda a, _: np.isinf(a),
        ("math.isfinite %a", "i1"): lambda a, _: np.isfinite(a),
        ("math.isnormal %a", "i1"): lambda a, _: np.isfinite(a) & (abs(a) > 1e-38),
        ("arith.bitcast %a", "to i32"): lambda a, _: a.view(np.int32),
    }
    check(build, "f32", every_pair(FLOATS), cases)


def test_math_that_the_graph_lacks_comes_from_the_c_library(build):
    cases = {
        ("math.cbrt %a", "f64"): lambda a, _: np.cbrt(a),
        ("math.erfc %a", "f64"): lambda a, _: list(map(math.erfc, a)),
        ("math.log2 %a", "f64"): lambda a, _: np.log2(a),
        ("math.log2 %b", "f64"): lambda _, b: np.log2(b),
        ("math.exp2 %a", "f64"): lambda a, _: np.exp2(a),
        ("math.atan2 %a, %b", "f64"): np.arctan2,
    }
    check(build, "f64", every_pair(FLOATS.astype("f8")), cases, foreign=1, rtol=1e-14)


def test_integer_operations(build):
    binary = {
        "addi": operator.add,
        "muli": operator.mul,
        "divsi": lambda a, b: np.trunc(a / b),
        "remsi": np.fmod,
        "floordivsi": operator.floordiv,
        "ceildivsi": lambda a, b: np.ceil(a / b),
        "ceildivui": unsigned(lambda a, b: np.ceil(a / b).astype(np.uint8)),
        "divui": unsigned(operator.floordiv),
        "remui": unsigned(operator.mod),
        "maxsi": np.maximum,
        "minui": unsigned(np.minimum),
    }
    cases = {(f"arith.{name} %a, %b", "i8"): function for name, function in binary.items()}
    for name in ("lt", "le", "gt", "ge"):
        cases[f"arith.cmpi s{name}, %a, %b", "i1"] = getattr(operator, name)
        cases[f"arith.cmpi u{name}, %a, %b", "i1"] = unsigned(getattr(operator, name))
    cases |= {
        ("arith.extsi %a", "to i32"): lambda a, _: a,
        ("arith.extui %a", "to i32"): unsigned(lambda a, _: a),
        ("arith.uitofp %a", "to f32"): unsigned(lambda a, _: a),
        ("arith.index_castui %a", "to index"): unsigned(lambda a, _: a),
        ("arith.trunci %a", "to i1"): lambda a, _: a & 1,
        ("math.ctpop %a", "i8"): unsigned(lambda a, _: np.bitwise_count(a)),
    }
    check(build, "i8", every_pair(INTEGERS), cases, foreign=1)


def test_a_true_bit_is_minus_one_to_signed_operations(build):
    cases = {
        ("arith.addi %a, %b", "i1"): operator.xor,
        ("arith.maxsi %a, %b", "i1"): operator.and_,
        ("arith.maxui %a, %b", "i1"): operator.or_,
        ("arith.cmpi slt, %a, %b", "i1"): operator.gt,
        ("arith.cmpi ult, %a, %b", "i1"): operator.lt,
        ("arith.extsi %a", "to i32"): lambda a, _: -1 * a,
        ("arith.sitofp %a", "to f32"): lambda a, _: -1 * a,
    }
    check(build, "i1", every_pair(np.array([False, True])), cases)


@pytest.mark.parametrize("element, dtype", [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_half_precision(build, element, dtype):
    cases = {
        ("arith.mulf %a, %b", element): operator.mul,
        ("math.exp %a", element): lambda a, _: np.exp(a.astype("f4")),
        ("arith.extf %a", "to f32"): lambda a, _: a,
    }
    values = np.float32([0, -0.5, 1.25, 3.3, 1000, np.inf, np.nan]).astype(dtype)
    check(build, element, every_pair(values), cases, foreign=2)


def test_integer_powers(build):
    model = build("""
    func.func @main(%x: tensor<4xf32>, %n: tensor<4xi32>) -> (tensor<4xf32>, tensor<4xf32>) {
      %k = arith.constant dense<-3> : tensor<4xi32>
      %a = math.fpowi %x, %n : tensor<4xf32>, tensor<4xi32>
      %b = math.fpowi %x, %k : tensor<4xf32>, tensor<4xi32>
      return %a, %b : tensor<4xf32>, tensor<4xf32>
    }""")
    a, b = model(np.float32([-2, -1, 0.5, 4]), np.int32([5, 2**24 + 1, -2, 0]))
    assert_array_equal(a, [-32, -1, 4, 1])
    assert_array_equal(b, [-1 / 8, -1, 8, 1 / 64])


def test_a_subscript_wraps_around_when_it_is_narrowed(build):
    model = build("""
    func.func @main() -> tensor<100xi64> {
      %k = arith.constant 2654435761 : index
      %r = tensor.generate {
      ^bb0(%i: index):
        %wide = arith.muli %i, %k : index
        %narrow = arith.index_cast %wide : index to i32
        %hash = arith.extsi %narrow : i32 to i64
        tensor.yield %hash : i64
      } : tensor<100xi64>
      return %r : tensor<100xi64>
    }""")
    assert_array_equal(model(), (np.arange(100) * 2654435761).astype(np.int32))
