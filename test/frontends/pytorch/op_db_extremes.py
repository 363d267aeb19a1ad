"""Samples that `op_db` lacks for its elementwise operators: every pair of extreme values."""

import math

import torch
from frontends.pytorch.op_db_samples import Sample

_ORDINARY = (
    0.0,
    1e-10,
    1e-3,
    0.1,
    0.5,
    1.0,
    2.0,
    2.5,
    3.0,
    6.0,
    9.0,
    20.0,
    70.0,
    89.0,
    1e3,
    8192.0,
)
_NUMBERS = (0.1, 3, 300, 1e10)


def extreme_values(dtype):
    if dtype.is_floating_point:
        limits = torch.finfo(dtype)
        least = limits.smallest_normal * limits.eps
        sizes = (least, limits.smallest_normal, limits.max**0.75, limits.max, math.inf, *_ORDINARY)
        return torch.tensor([*sizes, *(-x for x in sizes), math.nan], dtype=dtype)
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    values = (low, low + 1, -70, -3, -2, -1, 0, 1, 2, 3, 7, 44, 64, 70, high - 1, high)
    return torch.tensor([x for x in values if x >= low], dtype=dtype)


def extreme_samples(operator, dtype):
    """A binary operator also takes Python's numbers, and a wider tensor of rank 0."""
    if dtype not in operator.supported_dtypes("cpu"):
        return []
    x = extreme_values(dtype)
    calls = [(x,)]
    if type(operator).__name__ == "BinaryUfuncInfo":
        wide = (
            torch.tensor(0.1, dtype=torch.float64) if x.is_floating_point() else torch.tensor(300)
        )
        calls = [(x, other) for other in (*_NUMBERS, wide)]
        calls += [] if operator.name.startswith("__") else [(3, x)]  # a method needs its tensor
        # PyTorch rejects an integer divisor of 0, and dies of the lowest integer over -1.
        is_division = any(word in operator.name for word in ("div", "mod", "remainder"))
        is_safe = dtype.is_floating_point or not is_division
        calls += [(x[:, None], x if is_safe else x[(x != 0) & (x.long() != -1)])]
    options = operator.sample_kwargs("cpu", dtype, x)[0]
    samples = [Sample.of(operator, dtype, k, args, options) for k, args in enumerate(calls)]
    return [sample for sample in samples if sample.expected is not None]
