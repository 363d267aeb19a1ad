"""What the node suite leaves out: special values, the tails of activations and broadcasting."""

import numpy as np
import pytest
from support.onnx_models import (
    assert_close,
    check,
    check_node,
    floats,
    ints,
    node_model,
    refused,
    run,
    side_by_side,
    text_model,
)

import occ

SPECIALS = np.float32([0, -0.0, 1, -1, 0.5, -2.5, 1e-20, 88, -104, np.inf, -np.inf, np.nan])
TAILS = np.float32([sign * x for x in np.geomspace(1e-12, 80, 200) for sign in (1, -1)])


def test_special_values_propagate():
    names = "Abs Neg Sign Relu Sigmoid Tanh Erf Sqrt Floor Ceil Round Reciprocal IsNaN Softsign"
    cases = [node_model(name, SPECIALS) for name in names.split()]
    cases += [node_model(name, SPECIALS[:, None], SPECIALS) for name in ("Max", "Min", "Less")]
    check(*side_by_side(cases), reference="onnx", symbolic=False)


@pytest.mark.parametrize(
    ("name", "exact", "ulps"),
    [
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), 4),
        ("Softplus", lambda x: np.logaddexp(x, 0), 8),
        ("Elu", lambda x: np.where(x < 0, np.expm1(x), x), 8),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(x, 0)), 12),
    ],
)
def test_activations_keep_their_precision_in_the_tails(name, exact, ulps):
    (actual,) = run(*node_model(name, TAILS))
    expected = exact(TAILS.astype(np.float64))
    assert np.max(abs(actual - expected) / np.spacing(abs(expected).astype(np.float32))) <= ulps


def test_powers_by_constants_agree_with_pow():
    exponents = np.float32([0, 1, 2, 3, 8, 0.5, -0.5, -1, -2, 2.5])
    cases = [node_model("Pow", SPECIALS, y, constants=[1]) for y in exponents]
    with np.errstate(all="ignore"):
        expected = [np.power(SPECIALS, np.full_like(SPECIALS, y)) for y in exponents]
    check(*side_by_side(cases), expected, symbolic=False, atol=1e-37)


def test_integer_powers_are_exact():
    base, exponent = ints(3, -3, 2, 1, -1, -1, 5, 0), ints(39, 39, 62, -7, -7, 100, -1, 0)
    expected = ints(3**39, -(3**39), 2**62, 1, -1, 1, 0, 1)
    check_node("Pow", base, exponent, expected=[expected], symbolic=False)


def test_integer_powers_wrap():
    base, exponent = [3, -3, 2, 6, 7], [70, 2**40 + 1, 64, 2**32, 2**63 - 1]
    expected = np.array([pow(*pair, 2**64) for pair in zip(base, exponent)], np.uint64)
    for dtype in (np.int32, np.int64):
        operands = np.array(base, dtype), ints(*exponent)
        check_node("Pow", *operands, expected=[expected.astype(dtype)], symbolic=False)


def test_integer_division_truncates_and_mod_takes_either_sign():
    a, b = ints(-7, 7, -7, 7, 6), ints(2, -2, -2, 2, -3)
    cases = [node_model("Div", a, b), node_model("Mod", a, b), node_model("Mod", a, b, fmod=1)]
    check(*side_by_side(cases), symbolic=False)


def test_clip_has_each_opsets_meaning():
    x = SPECIALS[:-1]
    check_node("Clip", x, opset=7, min=-1.0, symbolic=False)
    check_node("Clip", x, None, np.float32(2), constants=[2], symbolic=False)
    check_node("Clip", x, np.float32(2), np.float32(-2), constants=[1, 2], symbolic=False)


def test_a_sum_of_many_inputs():
    check_node("Sum", *(floats(3, seed=k) for k in range(40)), symbolic=False, atol=1e-5)


@pytest.mark.parametrize("pipeline", ["plain", "default"])
def test_symbolic_dimensions_broadcast_at_run_time(pipeline):
    model = text_model("g (float[a, b] x, float[c] y) => (float[a, d] z) { z = Sub(x, y) }")
    compiled = occ.compile(model, pipeline=pipeline)
    for b, c in [(19, 19), (1, 19), (19, 1), (1, 1), (0, 1), (1, 0), (0, 0)]:
        x, y = floats(3, b), floats(c)
        assert_close([compiled(x, y)], [x - y])
    with refused("dimensions of 2 and 3 do not broadcast"):
        compiled(floats(3, 2), floats(3))


def test_matrix_products_of_every_rank():
    shapes = [((5,), (5,)), ((5,), (2, 5, 3)), ((2, 3, 5), (5,)), ((2, 1, 3, 5), (4, 5, 7))]
    shapes += [((3, 0), (0, 2))]
    cases = [node_model("MatMul", floats(*a), floats(*b, seed=1)) for a, b in shapes]
    check(*side_by_side(cases), reference="onnx", atol=1e-5)


def test_inner_dimensions_are_checked_at_run_time():
    model = text_model("g (float[2, a] x, float[b, 2] y) => (float[2, 2] z) { z = MatMul(x, y) }")
    with refused("the inner dimensions differ: 3 and 4"):
        run(model, {"x": floats(2, 3), "y": floats(4, 2)})
