"""Winograd's algorithm, and the inputs and filters for which it gives way to the direct sum."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.kernel_cases import Case, check, given, weight
from support.machines import HOST, on_each_machine

from occ.passes.cpu import winograd
from occ.schedule import tuning

SAME = "pads=[1,1,1,1]"
CHANNELS, SIDE = 32, 22


@pytest.fixture
def rewrites(monkeypatch, tmp_path):
    """Overrules the cost model, and counts the convolutions that are rewritten, in any process."""
    log, rewrite = tmp_path / "rewrites", winograd._rewritten
    log.write_text("")

    def counted(*args):
        log.write_text(log.read_text() + ".")
        return rewrite(*args)

    monkeypatch.setattr(winograd, "_rewritten", counted)
    monkeypatch.setattr(tuning, "MIN_WINOGRAD_GAIN", 0)
    return lambda: len(log.read_text())


@on_each_machine
def test_partial_tiles_along_each_axis(machine, rewrites):
    def conv(x, w, attributes):
        return Case(f"y = Conv<{attributes}>(x, w, b)", x=given(*x), w=weight(*w), b=weight(w[0]))

    def then(text, x=(1, 33, 13, 18)):
        w = weight(33, 33, 3, 3, between=(-0.1, 0.1))
        return Case(f"c = Conv<{SAME}>(x, w) {text}", x=given(*x), w=w)

    cases = [
        conv((2, 96, 13, 14), (99, 32, 3, 3), f"group=3, {SAME}"),
        then("r = Add(c, x) y = Relu(r)", ("n", 33, "h", "w")).at(
            n=[1, 2, 0, 1], h=[1, 6, 3, 23], w=[1, 5, 3, 16]
        ),
        conv((2, 32, 19, 21), (41, 32, 3, 3), "group=1"),
        conv((1, 17, 21, 22), (19, 17, 5, 5), "pads=[2,1,2,3]"),
        conv((1, 65, 301), (67, 65, 5), "pads=[2,2]"),
        then("y = Concat<axis=2>(x, c, x)"),
        conv((2, 17, 3, 7, 10), (18, 17, 3, 3, 3), "pads=[1,1,1,1,1,1]"),
        conv((1, 16, "d", 9, 6), (16, 16, 5, 3, 3), "pads=[1,0,1,0,1,1]").at(d=[4, 7]),
    ]
    check(machine, cases)
    assert rewrites() == len(machine.share(cases))


def correlated(x, w):
    windows = sliding_window_view(np.pad(x[0], ((0, 0), (1, 1), (1, 1))), (3, 3), (1, 2))
    with np.errstate(invalid="ignore"):
        return np.einsum("chwij,mcij->mhw", windows.astype("f8"), w.astype("f8"))[None]


def assert_accurate(run, x, w):
    y, exact = run({"x": x})["y"], correlated(x, w)
    is_finite = np.isfinite(exact)
    np.testing.assert_array_equal(y[~is_finite], exact[~is_finite])
    errors = abs(y[is_finite] - exact[is_finite])
    assert (errors <= 2e-5 * correlated(abs(x), abs(w))[is_finite]).all()
    return y


def compiled(w):
    case = Case(f"y = Conv<{SAME}>(x, w)", x=given(1, CHANNELS, SIDE, SIDE), w=w)
    return HOST.compile(case.model()), case.feeds(0)["x"]


def normal_filters():
    return weight(CHANNELS, CHANNELS, 3, 3).sample("w", {})


def test_a_pixel_reaches_only_its_own_windows(rewrites):
    run, clean = compiled(w := normal_filters())
    assert rewrites()
    before = assert_accurate(run, clean, w)
    for value in np.nan, np.inf, -np.inf, 1e2, 4e2, 3e3, 1e4, 1e6, 1e37:
        for place in np.s_[3, 9, 10], np.s_[0, 0, 0], np.s_[31, 21, 20], np.s_[:4, 12, 7]:
            x = clean.copy()
            x[0][place] = value
            y = assert_accurate(run, x, w)
            if np.isnan(value) and place == np.s_[3, 9, 10]:
                assert np.isnan(y).sum() == 9 * CHANNELS
    # The direct sum rounds differently, so equal bits show that the quick side ran.
    x = clean.copy()
    x[0, 0, 0, 0] *= 2
    assert (run({"x": x})["y"][..., 8:, :] == before[..., 8:, :]).all()
    x[0, 0, 0, 0] = 1e6
    assert (run({"x": x})["y"][..., 8:, :] != before[..., 8:, :]).any()


def test_faint_regions_beside_bright_ones(rewrites):
    run, clean = compiled(w := normal_filters())
    for factor in 0, 1e-6, 1e-3, 1e-2:
        x = clean.copy()
        x[..., 6:, 7:] *= factor
        assert_accurate(run, x, w)
    for factor in 0, 1e-25, 1e36:
        assert_accurate(run, clean * np.float32(factor), w)
    assert rewrites()


def test_an_outlier_is_judged_by_its_weights(rewrites):
    w = normal_filters()
    w[:, 0] *= 1e-6  # a channel of large values, which must not hide another's outlier
    w[:, 1] = 0
    w[:, :, 2] = 0  # a causal mask
    run, clean = compiled(w)
    clean[:, 0] *= 1e6
    for place, value in (np.s_[5, 9, 9], 1e6), (np.s_[1, 9, 9], 3e38), (np.s_[:, 8:10], 0):
        x = clean.copy()
        x[0][place] = value
        assert_accurate(run, x, w)
    assert rewrites()


@pytest.mark.parametrize("kind", ["identity", "two blocks", "huge"])
def test_filters_that_keep_the_direct_sum(kind, rewrites):
    w = normal_filters()
    if kind == "identity":
        w[...] = 0
        w[range(CHANNELS), range(CHANNELS), 1, 1] = 1
    elif kind == "two blocks":
        w[:16, 16:] = w[16:, :16] = 0
    else:
        w *= np.float32(1e35)
    run, x = compiled(w)
    x[:, :16] *= np.float32(1e-6)
    x[0, 3, 9, 9] = 1
    assert_accurate(run, x, w)
    assert not rewrites()
