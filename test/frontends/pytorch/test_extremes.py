"""Values at which a plausible formula rounds, overflows or wraps where PyTorch does not."""

import math
from functools import cache

import numpy as np
import pytest
import torch
from support.torch_batches import Batch, assert_matches, randn
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

import occ
from occ.runtime.tensors import as_array

INPUTS = {
    "int8": torch.tensor([-128, -127, -1, 0, 44, 127], dtype=torch.int8),
    "uint8": torch.tensor([0, 1, 2, 3, 255], dtype=torch.uint8),
    "int64": torch.tensor([-(2**63), -3, 3, 2, 2**63 - 1]),
    "half": torch.tensor([0.1, 0.3, 1, 2048, -60000], dtype=torch.float16),
    "brain": torch.tensor([0.1, 0.3, 1, 256], dtype=torch.bfloat16),
    "single": torch.tensor([1e-5, 0.1, -1, 2049, 70000]),
    "twos": 2.0 ** torch.arange(-149.0, 128, dtype=torch.float64),
    "tens": 10.0 ** torch.arange(0.0, 11),
    "tail": torch.tensor([-6, 0.5, 4, 6, 9, math.inf]),
    "huge": torch.tensor([1e200, 1e-200, 5e-324, 1e308, 3, math.inf], dtype=torch.float64),
    "image": randn(1, 2, 2, 3),
    "heads": randn(1, 2, 4, 8),
    "mask": torch.tensor([[False, True, True, True]]),
}


def resized(x, scale, mode, **options):
    return F.interpolate(x, scale_factor=scale, mode=mode, **options)


EXACT = {
    "floor division": lambda int8, int64, tail: (int8 // 3, int64 // 3, tail[:5] // -math.inf),
    "powers wrap": lambda uint8, int64: (uint8**70, uint8 ** uint8[:, None], int64 ** (2**40 + 1)),
    "negative exponents": lambda int8: int8 ** int8[:, None],
    "numbers are rounded": lambda half, brain: (half == 0.1, brain > 0.1, half - 0.1, half % 0.1),
    "numbers wrap": lambda int8, uint8: (int8 == 300, uint8 > -1),
    "factors are not rounded": lambda half: (half * 1e-9 * 1e5, half / 1e5),
    "tensors are promoted": lambda half, single: (half == single.long(), half < single[1]),
    "in place": lambda half, single: half.clone().add_(single),
    "search": lambda half: torch.searchsorted(half[:4], 0.3, right=True),
    "log2": lambda twos: (twos.log2().floor(), twos.float().log2().floor(), twos.log2().exp2()),
    "log10": lambda tens: (tens.log10().floor(), tens.double().log10().floor()),
    "whole ranges": lambda: (
        torch.arange(2.1, -2.9, -1.0, dtype=torch.int8),
        torch.linspace(4.3, -3, 50, dtype=torch.int64),
    ),
    "reflected ties": lambda heads: F.grid_sample(
        heads, torch.arange(-32.0, 32).view(1, 8, 4, 2) / 8, "nearest", "reflection", False
    ),
    "same size": lambda image: (resized(image, 1.25, "bilinear"), resized(image, 1.3, "nearest")),
    "pads that crop": lambda heads: [
        F.pad(heads, (4, -5, 0, 0), m) for m in ("reflect", "replicate")
    ],
}
RELATIVE = {
    "erfc": lambda tail: (tail.erfc(), (tail.double() * 2).erfc()),
    "hypot": lambda huge: (huge.hypot(huge[:, None]), huge[-1].hypot(huge * math.nan)),
}
CLOSE = {
    "one axis keeps its size": lambda image: [
        resized(image, (1.25, 2), mode, antialias=smooths)
        for mode in ("bilinear", "bicubic")
        for smooths in (False, True)
    ],
    "smoothing with aligned corners": lambda heads: [
        F.interpolate(heads, size, mode="bilinear", antialias=True, align_corners=True)
        for size in ((3, 3), (1, 11))
    ],
    "padding counted from the end": lambda heads: F.embedding_bag(
        torch.tensor([[3, 0, 1], [2, 3, 3]]), heads[0, 0], padding_idx=-1
    ),
    "a window on no axis": lambda single: single[0].unfold(0, 1, 1),
    "a row that the mask and causality empty": lambda heads, mask: F.scaled_dot_product_attention(
        heads, heads, heads, mask, is_causal=True
    ),
}


@cache
def results():
    cases = {
        name: (function, *function.__code__.co_varnames[: function.__code__.co_argcount])
        for name, function in (EXACT | RELATIVE | CLOSE).items()
    }
    return Batch(cases).results(INPUTS)


@pytest.mark.parametrize("name", EXACT)
def test_it_is_exactly_pytorchs(name):
    assert_matches(*results()[name], tolerance=0)


@pytest.mark.parametrize("name", RELATIVE)
def test_each_element_has_its_digits(name):
    for got, want in zip(*map(tree_leaves, results()[name]), strict=True):
        np.testing.assert_allclose(got, as_array(want), rtol=4 * np.finfo(got.dtype).eps)


@pytest.mark.parametrize("name", CLOSE)
def test_it_matches_pytorch(name):
    assert_matches(*results()[name])


def test_products_of_bytes_are_wide():
    """Eager mode is no reference here: without VNNI, its pairs of products saturate."""
    x = torch.full((17, 8), 100, dtype=torch.int8)
    model = occ.compile(lambda x: torch._int_mm(x, x[:8]), (x,))
    assert_matches(model(x), torch.full((17, 8), 80_000, dtype=torch.int32), tolerance=0)


def test_a_symbolic_size_decides_at_run_time_whether_an_axis_is_copied():
    def program(x):
        return resized(x, 1.25, "bilinear"), resized(x, 2.3, "nearest"), torch.arange(x.shape[3])

    model = occ.compile(program, (randn(1, 1, 4, 8),), shapes={"x": (1, 1, 4, "width")})
    for width in (2, 3, 9):
        assert_matches(model(x := randn(1, 1, 4, width)), program(x))
