"""Results that a tempting rewrite would change."""

import numpy as np
import pytest
from support.kernel_cases import Case, check, given, weight
from support.machines import HOST


def outputs(text, feeds, **constants):
    inputs = {name: given(*x.shape) for name, x in feeds.items()}
    return HOST.compile(Case(text, **inputs, **constants).model())(feeds)


def test_a_product_over_itself_is_one():
    text = "p = MatMul(x, w) y0 = Div(p, d) y1 = Floor(y0) q = Mul(y0, y0) y2 = Less(q, one)"
    x, w = np.full((8, 16), 10.25 / 16, np.float32), np.ones((16, 16), np.float32)
    found = outputs(text, {"x": x}, w=w, d=10.25, one=1.0)
    assert (found["y0"] == 1).all() and (found["y1"] == 1).all() and not found["y2"].any()


def test_a_softmax_with_no_maximum_divides_before_its_product():
    text = "e = Exp(x) s = ReduceSum(e, axes) p = Div(e, s) y = MatMul(p, v)"
    feeds = {"x": np.full((16, 16), 80, np.float32), "v": np.full((16, 16), 1000, np.float32)}
    np.testing.assert_allclose(outputs(text, feeds, axes=[1])["y"], 1000, rtol=1e-6)


@pytest.mark.parametrize("keys", [100, "n"])
def test_attention_over_the_largest_and_smallest_values(keys):
    case = Case("p = Softmax(x) y = MatMul(p, v)", x=given(16, keys), v=given(keys, 16))
    run = HOST.compile(case.model())
    for value in 3e38, 1e-33:
        feeds = {"x": np.zeros((16, 100), np.float32), "v": np.full((100, 16), value, np.float32)}
        np.testing.assert_allclose(run(feeds)["y"], value, rtol=1e-5)


def test_a_transposed_convolution_has_no_taps_beyond_its_kernel():
    x, w = np.float32([[[1, np.inf, 1, 1]]]), np.ones((1, 1, 3), np.float32)
    y = outputs("y = ConvTranspose<strides=[2]>(x, w)", {"x": x}, w=w)["y"]
    np.testing.assert_array_equal(y[0, 0], [1, 1, np.inf, np.inf, np.inf, 1, 2, 1, 1])


def test_transposed_convolutions_of_infinities():
    def cases(attributes, x, w):
        text, spoilt = f"y = ConvTranspose<{attributes}>(x, w)", (np.inf, np.nan)
        infinite = weight(*w).sample("w", {})
        infinite.flat[[0, -1]] = np.inf
        yield Case(text, x=given(*x, among=spoilt), w=weight(*w))
        yield Case(text, x=given(*x), w=given(*w, among=spoilt))
        yield Case(text, x=given(*x), w=infinite)

    check(
        HOST,
        [
            *cases("strides=[2,2], pads=[1,1,1,1]", (1, 17, 5, 6), (17, 9, 3, 3)),
            *cases("strides=[2,2], output_padding=[1,1]", (2, 3, 4, 3), (3, 16, 4, 2)),
            *cases("strides=[3], dilations=[2], group=2", (1, 4, 9), (4, 3, 2)),
            *cases("strides=[1]", (1, 2, 7), (2, 2, 3)),
        ],
    )


def test_attention_over_infinite_scores_and_values():
    x, v = np.zeros((16, 20), np.float32), np.ones((20, 16), np.float32)
    x[0, 3], x[1, 3], x[2], v[3, 5] = np.inf, -np.inf, -np.inf, np.inf
    expected = np.ones((16, 16), np.float32)
    expected[:, 5] = np.inf
    expected[[0, 2]] = expected[1, 5] = np.nan
    y = outputs("p = Softmax(x) y = MatMul(p, v)", {"x": x, "v": v})["y"]
    np.testing.assert_allclose(y, expected, rtol=1e-6)
