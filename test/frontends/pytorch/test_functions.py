"""The functions and methods of tensors."""

from functools import cache

import pytest
import torch
from support.torch_batches import Batch, assert_matches, randn

INPUTS = {
    "x": randn(3, 4) * 3,
    "y": randn(5, 4)[2:],
    "cube": randn(2, 3, 4),
    "odd": torch.tensor([float("nan"), float("inf"), -float("inf"), -0.0, 2.5, -1.5]),
    "n": torch.tensor([[7, -7, 0, 3], [-2, 5, 9, -9], [1, 1, 4, 2]]),
    "small": torch.tensor([200, 3, 0, 255], dtype=torch.uint8),
    "rows": torch.tensor([2, 0, 2]),
    "at": torch.tensor([[0, 2, 2, 1], [1, 2, 0, 1]]),
    "mask": randn(3, 4) > 0,
    "half": randn(3, 4).half(),
    "brain": randn(3, 4).bfloat16(),
    "wide": randn(3, 4).double(),
}


def case(function):
    """The function's parameters name its inputs."""
    return function, *function.__code__.co_varnames[: function.__code__.co_argcount]


def each(*names):
    return lambda x: [getattr(torch, name)(x) for name in names]


def assigned(x, where, value):
    x = x.clone()
    x[where] = value
    return x


def through_a_view(x):
    y = x + 1
    y[1].mul_(2)
    y.t()[0] += 5
    return y


GROUPS = {
    "elementwise": {
        "trigonometry": each("sin", "cos", "atan", "sinh", "asinh", "erf", "erfc"),
        "powers": each("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt"),
        "rounding": lambda odd: each("floor", "ceil", "round", "trunc", "sign", "frac")(odd),
        "tests": lambda odd: each("isnan", "isinf", "isfinite", "signbit", "nan_to_num")(odd),
        "NaN": lambda odd: (odd.relu(), odd.clamp(-1, 1), odd.fmax(odd.flip(0)), odd.max()),
        "arithmetic": lambda x, y: (x.add(y, alpha=2), 1 - x, 2 / x, x % y, x // y, x.fmod(y)),
        "pow": lambda x, y, n: (x**2, x**-0.5, 2**x, x.abs() ** y, n**3),
        "integers": lambda n: (n / 2, n // -2, n % -4, n.div(2, rounding_mode="trunc"), n * 0.5),
        "bits": lambda n, mask: (n & 6, n | n.flip(0), n ^ 3, ~n, n << 2, n >> 1, ~mask ^ mask),
        "promotion": lambda n, small, mask, wide, x: (small + 100, small * n, mask + n, wide * x),
        "comparison": lambda n, x, small: (n > 0.5, n <= x, small != 3, n.logical_and(x > 0)),
        "choice": lambda x, mask, n: (torch.where(mask, x, n), x.masked_fill(mask, -torch.inf)),
        "casts": lambda x, n: (x.int(), x.bool(), n.to(torch.uint8), x.view(torch.int32)),
        "narrow": lambda half, brain, x: (half * half + 1, brain + brain, x.half(), brain.float()),
        "composite": lambda x, y: (x.lerp(y, 0.3), x.logaddexp(y), x.atan2(y), x.isclose(y)),
        "decimals": lambda x: (x.round(decimals=1), x.round(decimals=-1)),
        "in place": through_a_view,
    },
    "shapes": {
        "reshape": lambda cube: (cube.view(-1, 6), cube.flatten(1), cube[:, None].squeeze()),
        "order": lambda cube: (cube.permute(2, 0, 1), cube.mT, cube.flip(0, -1), cube.roll(1, 2)),
        "as_strided": lambda x: [y.as_strided((2, 3), (5, 2), 1) for y in (x, x.T)],
        "slices": lambda cube: (cube[-1], cube[:, 1:, ::3], cube[..., -3:99], cube[:, 2:1]),
        "parts": lambda x: (x.split(3, 1), x.chunk(2), x.unbind(), x.split([1, 2])),
        "joins": lambda x, n: (torch.cat([x, n], 1), torch.stack([x, x], -1)),
        "repeats": lambda x: (x.expand(2, -1, -1), x.repeat(2, 1, 2), x.repeat_interleave(2, 0)),
        "diagonals": lambda x: (x.diagonal(1), x.tril(), x.triu(1), x[0].diag(), x.unfold(1, 2, 1)),
        "diagonal_scatter": lambda x: x.diagonal_scatter(x[0, :2], -1),
        "creation": lambda x: (torch.arange(9, 0, -2), torch.eye(3), torch.linspace(0, 1, 5)),
        "filled": lambda x: (x.new_ones(2), torch.full_like(x, 3), x + torch.tensor([1, 2, 3, 4])),
        "index": lambda cube, rows, at: (cube[:, rows], cube[at[0] % 2, :, -at[1]], cube[1, at]),
        "gather": lambda x, at, rows: (x.gather(0, at), x.index_select(1, rows)),
        "by mask": lambda x, mask: (x[mask], mask.nonzero(), x.masked_select(mask[0]).sum()),
        "assign": lambda x, mask, rows: [assigned(x, at, 9) for at in (mask, rows, slice(0, 3, 2))],
        "scatter": lambda x, y, at: (x.scatter(1, at, 2.0), x.scatter_add(0, at, y)),
        "scatter_reduce": lambda x, y, at: [
            x.scatter_reduce(0, at, y, how, include_self=False) for how in ("mean", "amax")
        ],
        "accumulate": lambda x, y, rows, mask: (x.index_add(0, rows, y), x.masked_scatter(mask, y)),
    },
    "reductions": {
        "totals": lambda cube, mask: (cube.sum((0, 2)), cube.mean(), cube.prod(1), mask.sum()),
        "extremes": lambda n: (n.max(1), n.min(0, True), n.amax(), n.argmax(), n.argmin(1)),
        "logic": lambda mask, n: (mask.any(0), mask.all(), n.all(1, True)),
        "spread": lambda x: (x.var(1), x.std(), torch.var_mean(x, 0, correction=0)),
        "norms": lambda x, y: (x.norm(), x.norm(1, 1), x.logsumexp(1), torch.cdist(x, y)),
        "running": lambda x, mask: (x.cumsum(1), x.cumprod(0), mask.cumsum(0)),
        "sorting": lambda x, n: (x.topk(2), n.sort(stable=True, descending=True), x.argsort(0)),
        "order statistics": lambda x, n: (x.median(1), x.median(), n.cummax(1), x.cummin(0)),
        "search": lambda x, y: (
            torch.searchsorted(y.sort()[0], x),
            torch.bucketize(x, y[0].sort()[0]),
        ),
        "products": lambda x, y, cube: (cube @ x.T, x @ y[0], x[0] @ y[0], x[0].outer(y[0])),
        "einsum": lambda cube, x: (
            torch.einsum("bij,kj->bki", cube, x),
            cube.baddbmm(cube, x.T[None].expand(2, 4, 3) @ cube, beta=2),
        ),
        "det": lambda x: torch.linalg.det(x[:, :3]),
    },
}


@cache
def results(group):
    return Batch({name: case(function) for name, function in GROUPS[group].items()}).results(INPUTS)


@pytest.mark.parametrize("group, name", [(g, name) for g in GROUPS for name in GROUPS[g]])
def test_it_matches_pytorch(group, name):
    assert_matches(*results(group)[name])
