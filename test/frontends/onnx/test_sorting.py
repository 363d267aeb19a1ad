"""TopK, and the operators whose results have sizes that depend on data."""

import numpy as np
import pytest
from support.onnx_draws import Cases, axis_of, shape_of, tied
from support.onnx_models import assert_close, floats, ints, node_model, refused, run, text_model

import occ


def top(x, k, axis, largest):
    """NaN is the largest, and a tie goes to the lower index."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    return [np.take_along_axis(x, order, axis), order]


def test_top_k_of_each_kind_of_type():
    rng, cases = np.random.default_rng(0), Cases(24)
    zeros = np.float64([0.0, -0.0, np.inf, -np.nan, -0.0, -np.inf, 5e-324])
    for x, k, axis, largest in [
        (tied(rng, (3, 7, 2), nans=0.1), 4, -2, 1),
        (zeros, 7, 0, 0),
        (np.uint64([2**64 - 1, 0, 2**63] * 70), 3, 0, 1),
        (tied(rng, (5, 3), np.int8), 1, 0, 0),
        (floats(2, 3), 0, 1, 1),
    ]:
        node = {"axis": axis, "largest": largest, "outputs": 2, "constants": [1]}
        cases.add("TopK", x, ints(k), **node, expected=top(x, k, axis, largest))
    cases.check(symbolic=False)


def test_top_k_before_opset_10():
    x = floats(3, 5)
    assert_close(run(*node_model("TopK", x, k=2, opset=7, outputs=2)), top(x, 2, -1, True))


def test_top_k_of_any_size():
    rng = np.random.default_rng(1)
    model = text_model("g (float[m, n] x, int64[1] k) => (y, at) { y, at = TopK(x, k) }")
    with occ.compile(model) as compiled:
        for length in (*range(8), 31, 32, 33, 64, 65, 1000, 50_001):
            for k in {0, min(length, 1), min(length, 5), int(rng.integers(length + 1)), length}:
                for x in (tied(rng, (2, length), nans=0.01), floats(1, length)):
                    assert_close(compiled(x, ints(k)), top(x, k, 1, True))
        with refused("k is 4, but its axis has only 3"):
            compiled(floats(2, 3), ints(4))


@pytest.mark.parametrize(("axis", "is_sorted"), [(None, 0), (-2, 1)])
def test_unique(axis, is_sorted):
    rng = np.random.default_rng(2)
    attributes = f"sorted = {is_sorted}" + (f", axis = {axis}" if axis else "")
    text = f"g (float[a, b, c] x) => (y, i, j, n) {{ y, i, j, n = Unique<{attributes}>(x) }}"
    with occ.compile(text_model(text)) as compiled:
        for shape in [(1, 1, 1), (2, 0, 2), (2, 300, 1), (2, 40, 2), (1, 9, 1)]:
            x = tied(rng, shape, nans=0 if axis else 0.05)
            y, first, inverse, counts = np.unique(x, True, True, True, axis)
            order = np.arange(first.size) if is_sorted else np.argsort(first)
            inverse = np.argsort(order)[inverse.ravel()]
            assert_close(compiled(x), [y.take(order, axis), first[order], inverse, counts[order]])


def test_non_zero_and_compress():
    rng, cases = np.random.default_rng(3), Cases(21)
    for k, dtype in enumerate((np.float32, np.bool_, np.int64)):
        x = tied(rng, shape_of(rng, least=min(k, 1)), dtype)
        cases.add("NonZero", x, constants=[0] * (k == 2))
        axis = axis_of(rng, x.ndim) if k else None
        length = rng.integers((x.size if axis is None else x.shape[axis]) + 1)
        cases.add("Compress", x, rng.random(length) < 0.6, axis=axis, constants=[1])
    cases.add("NonZero", np.float32([np.nan, -0.0, 1]))
    cases.add("NonZero", np.float32(2), expected=[np.zeros((0, 1), np.int64)])
    cases.add("Compress", floats(2), np.array([False, True, False]))
    cases.check()


def test_compress_past_the_end_is_refused():
    with refused("it selects index 2, which is out of range"):
        run(*node_model("Compress", floats(2), np.array([False, True, True])))
