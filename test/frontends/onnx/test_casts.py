"""The narrow types, bit for bit against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from support.onnx_models import check, floats, node_model, run, side_by_side, text_model

from occ.abi.element_types import ELEMENT_TYPES

NARROW = [type for type in ELEMENT_TYPES.values() if type.encoding]
FLOATS = [type for type in NARROW if "float" in type.name and type.name != "float8_e8m0fnu"]


def every_value(type):
    return np.arange(2**type.bits).astype(type.stored).view(type.numpy)


def cast_model(x, code, **options):
    return node_model("Cast", x, to=code, opset=28, **options)


def assert_identical(actual, expected):
    assert actual.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


@pytest.mark.parametrize("type", NARROW, ids=str)
def test_every_code_decodes_and_encodes_again(type):
    x = every_value(type)
    cases = [cast_model(x, TensorProto.FLOAT), cast_model(x, TensorProto.FLOAT, constants=[0])]
    *decoded, encoded = run(*side_by_side([*cases, cast_model(x, type.code)]))
    for values in decoded:
        assert_identical(values, x.astype(np.float32))
    assert_identical(encoded, x)


@pytest.mark.parametrize("type", FLOATS, ids=str)
def test_floats_round_to_nearest_even(type):
    values = every_value(type).astype(np.float32)
    values = np.unique(values[np.isfinite(values)]).astype(np.float64)
    values = np.array([2 * values[0] - values[1], *values, 2 * values[-1] - values[-2]])
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    around = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([ties, *around, np.float32([-0.0, 1e-40, 3e38, np.inf, -np.inf])])
    x = x if type.bits < 8 else np.append(x, np.float32(np.nan))
    largest = float(ml_dtypes.finfo(type.numpy).max)
    sources = [(x, 0), (x.astype(np.float64), 0), (x, 1)]
    model = side_by_side([cast_model(y, type.code, saturate=flag) for y, flag in sources])
    from_float, from_double, saturated = run(*model)
    with np.errstate(all="ignore"):
        expected, clipped = x.astype(type.numpy), x.clip(-largest, largest).astype(type.numpy)
    assert_identical(from_float, expected)
    assert_identical(from_double, expected)
    assert_identical(saturated, clipped if type.bits == 8 else expected)


def test_a_double_is_rounded_only_once():
    x = np.float64([1 + 2**-11 + 2**-40])
    assert run(*cast_model(x, TensorProto.FLOAT16))[0] == 1 + 2**-10


def test_each_node_rounds_its_result():
    model = text_model(
        """g (float16[n] x, float16[n] y) => (float16[n] z) {
            s = Add(x, y)
            p = Mul(s, y)
            z = Sub(p, x)
        }"""
    )
    x, y = floats(100, dtype=np.float16) * 99, floats(100, seed=1, dtype=np.float16)
    check(model, {"x": x, "y": y}, [(x + y) * y - x], rtol=0, atol=0)


def test_integers_wrap_and_floats_truncate():
    x, y = np.int32([-129, -9, 8, 200, 70000]), np.float32([-2.7, -0.5, 0.9, 2.5, 7.9])
    codes = [TensorProto.INT8, TensorProto.UINT16, TensorProto.BOOL]
    cases = [cast_model(x, code) for code in codes]
    cases += [cast_model(x, TensorProto.INT4), cast_model(y, TensorProto.INT4)]
    expected = [x.astype(np.int8), x.astype(np.uint16), x != 0]
    expected += [np.array(row, ml_dtypes.int4) for row in ([-1, 7, -8, -8, 0], [-2, 0, 0, 2, 7])]
    check(*side_by_side(cases), expected, symbolic=False)
