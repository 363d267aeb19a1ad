"""Long sums of equal terms, whose rounding errors all fall on one side."""

import numpy as np
import pytest
from support.kernel_cases import Case, given
from support.machines import HOST

LONG = 2_000_003
MEAN, SUM = "y = ReduceMean<keepdims=0>(x, axes)", "y = ReduceSum<keepdims=0>(x, axes)"
# A text, the inputs' shapes, any axes, and the number of terms.
SUMS = {
    "columns": (MEAN, [(LONG, 3)], [0], 1),
    "wide columns": (SUM, [(100_003, 40)], [0], 100_003),
    "rows": (MEAN, [(3, LONG)], [1], 1),
    "many rows": (SUM, [(5, 400_009)], [1], 400_009),
    "around an axis": (SUM, [(3001, 5, 301)], [0, 2], 3001 * 301),
    "a pool": ("y = GlobalAveragePool(x)", [(1, 2, 1201, 1301)], None, 1),
    "two vectors": ("y = MatMul(x, w)", [(1, 2 * LONG), (2 * LONG, 1)], None, 0.3 * 2 * LONG),
    "one row": ("y = MatMul(x, w)", [(1, 300_007), (300_007, 17)], None, 0.3 * 300_007),
    "tiles": ("y = MatMul(x, w)", [(25, 200_003), (200_003, 19)], None, 0.3 * 200_003),
    "taps": ("y = Conv(x, w)", [(1, 300, 520), (9, 300, 511)], None, 0.3 * 300 * 511),
}


def results(text, feeds, constants, variant):
    def declared(name, x):
        shape = [f"{name}{axis}" if n > 1000 else n for axis, n in enumerate(x.shape)]
        return given(*shape if variant == "symbolic" else x.shape)

    case = Case(text, **{name: declared(name, x) for name, x in feeds.items()}, **constants)
    return HOST.compile(case.model(), "plain" if variant == "plain" else "default")(feeds)["y"]


@pytest.mark.parametrize("variant", ["static", "symbolic", "plain"])
@pytest.mark.parametrize("kind", SUMS)
def test_a_long_sum_does_not_drift(kind, variant):
    text, shapes, axes, count = SUMS[kind]
    feeds = {name: np.full(shape, 0.3, np.float32) for name, shape in zip("xw", shapes)}
    y = results(text, feeds, {"axes": axes} if axes else {}, variant)
    np.testing.assert_allclose(y, 0.3 * count, rtol=1e-5 if len(shapes) == 2 else 1e-6)


@pytest.mark.parametrize("variant", ["static", "symbolic", "plain"])
def test_a_long_sum_keeps_an_infinity(variant):
    x = np.ones((5, 20_000), np.float32)
    x[0, 7], x[1, 9000], x[2, 7], x[2, 19_000], x[3, :3000] = np.inf, -np.inf, np.inf, -np.inf, 3e38
    expected = [np.inf, -np.inf, np.nan, np.inf, 20_000]
    np.testing.assert_array_equal(results(SUM, {"x": x}, {"axes": [1]}, variant), expected)
    ones = np.ones((20_000, 17), np.float32)
    y = results("y = MatMul(x, w)", {"x": x, "w": ones}, {}, variant)
    np.testing.assert_array_equal(y[:, 16], expected)


def test_a_running_sum_does_not_drift():
    x = np.full(LONG, 0.3, np.float32)
    y = results("y = CumSum(x, axis)", {"x": x}, {"axis": np.int64(0)}, "static")
    np.testing.assert_allclose(y, np.cumsum(x, dtype="f8"), rtol=1e-7)


@pytest.mark.parametrize("variant", ["static", "symbolic"])
def test_a_long_product_does_not_drift(variant):
    x = np.full(LONG, 1.000001, np.float32)
    y = results("y = ReduceProd(x)", {"x": x}, {}, variant)
    np.testing.assert_allclose(y, np.prod(x, dtype="f8"), rtol=1e-7)
