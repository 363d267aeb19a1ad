"""Decides whether a compiled model's results for an `op_db` sample are right.

Types and shapes must be eager mode's. An element is right if it is within a few roundings of eager
mode's, or of a float64 reference, or no further from that reference than eager mode is. A rounding
is measured on the element's own terms: by how far the reference moves when its terms are nudged.
"""

import numpy as np
import torch
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from occ.runtime.tensors import as_array, as_pairs

aten = torch.ops.aten

_ROUNDINGS = 8  # of float32, in which the narrow types are computed too
_NUDGE = 2.0**-30
_NUDGES = 6
_CENTRING = (aten.native_layer_norm.default, aten.native_group_norm.default)
_UNINITIALISED = ("empty", "new_empty", "resize_")
_UNORDERED_TIES = ("topk", "median", "nanmedian", "kthvalue", "mode", "sort")


def fault(sample, results):
    """What is wrong with the results, or None."""
    found, expected = _arrays(results), _arrays(sample.expected)
    if (kinds := _kinds(found)) != (wanted := _kinds(expected)):
        return f"it gives {kinds}, not {wanted}"
    if sample.operator.name.startswith(_UNINITIALISED) or sample.is_random:
        return None
    if _has_unordered_ties(sample):
        found[-1], expected[-1] = (_pointed_at(sample, each[-1]) for each in (found, expected))
    for k, (got, eager) in enumerate(zip(found, expected)):
        is_right = got == eager if got.dtype.kind in "biu" else _are_close(sample, k, got, eager)
        if not is_right.all():
            at = tuple(map(int, np.argwhere(~is_right)[0]))
            count = f"{np.sum(~is_right)} of {got.size} elements"
            given = [x.expand(got.shape)[at].item() for x in sample.tensors if _spans(x, got)]
            return (
                f"result {k} at {at} is {got[at]}, not {eager[at]}, for {given}; {count} are wrong"
            )
    return None


def _arrays(results):
    tensors = (x.to_dense() if isinstance(x, torch.Tensor) else x for x in results)
    arrays = (as_array(x) for x in tensors if x is not None)
    return [as_pairs(x) if np.iscomplexobj(x) else x for x in arrays]


def _spans(x, result):
    sizes = zip(reversed(x.shape), reversed(result.shape))
    return x.ndim <= result.ndim and all(own in (1, size) for own, size in sizes)


def _kinds(arrays):
    return [f"{x.dtype}{list(x.shape)}" for x in arrays]


def _has_unordered_ties(sample):
    """Whether the last result is indices, which may order equal elements in any way."""
    name = sample.operator.name
    has_indices = name == "argsort" or (name in _UNORDERED_TIES and len(sample.expected) == 2)
    return has_indices and "stable=True" not in sample.signature


def _pointed_at(sample, indices):
    """The elements that indices choose. Which of several equal ones is not specified."""
    (x, *args), kwargs = sample.arguments(sample.tensors)
    rest = args[1:] if sample.operator.name in ("topk", "kthvalue") else args
    lines = np.atleast_1d(as_array(x))
    axis = kwargs.get("dim", rest[0] if rest else -1)
    if indices.ndim < lines.ndim:
        indices = np.expand_dims(indices, axis)
    return np.take_along_axis(lines, indices, axis)


def _are_close(sample, k, got, eager):
    limits = torch.finfo(getattr(torch, got.dtype.name))
    # Only a float64 sample is held to float64's digits, since there is nothing wider to check by.
    working = torch.finfo(torch.float64 if sample.dtype == torch.float64 else torch.float32).eps
    step = limits.eps + _ROUNDINGS * working
    got, eager = got.astype("f8"), eager.astype("f8")

    def near(target, slack=0.0):
        allowed = step * np.maximum(abs(target), limits.smallest_normal) + slack
        is_same = (got == target) | (np.isnan(got) & np.isnan(target))
        return is_same | (np.isfinite(target) & (abs(got - target) <= allowed))

    with np.errstate(all="ignore"):
        if (is_right := near(eager)).all() or (exact := _reference(sample, k)) is None:
            return is_right
        # An operator made of several rounds the terms themselves to a narrow type.
        unit = _ROUNDINGS * working if sample.is_elementwise else step
        slack = unit * _size_of_terms(sample, k, exact)
        if any("fft" in str(kernel) for kernel in sample.kernels):
            # A fast transform mixes all its terms, even for a bin that is 0 whatever the signal.
            slack = np.maximum(slack, _ROUNDINGS * np.finfo("f8").eps * abs(exact).max())
        eagers_error = np.nan_to_num(abs(eager - exact), posinf=0)
        return near(eager, slack) | near(exact, np.maximum(slack, eagers_error))


def _reference(sample, k, nudge=lambda x: x):
    def wider(dtype):
        return (
            torch.float64
            if dtype.is_floating_point
            else torch.cdouble
            if dtype.is_complex
            else dtype
        )

    # These take integers as floats, so those are terms too.
    takes_floats = sample.operator.name.startswith(("fft.", "special."))
    tensors = [
        (nudge(x.double()) if _is_float(x) or (takes_floats and not x.is_complex()) else x).clone()
        for x in sample.tensors
    ]
    if sample.is_elementwise:
        # Strided tensors take the C library's functions, which are right for more arguments.
        tensors = [torch.stack([x, x], -1)[..., 0] for x in tensors]
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    with _Nudging(nudge):
        results = sample.eager(tensors, wider)
    torch.set_default_dtype(default)
    return results and _arrays(results)[k].astype("f8")


class _Nudging(TorchDispatchMode):
    """Nudges the operands of inner sums: x - tanh(x) and x - mean(x) cancel however exact x is."""

    def __init__(self, nudge):
        super().__init__()
        self._nudge = nudge

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function in _CENTRING:
            with self:
                return decomposition_table[function](*args, **kwargs or {})
        if function in (aten.add.Tensor, aten.sub.Tensor):
            args = [self._nudge(x) if _is_float(x) else x for x in args]
        return function(*args, **kwargs or {})


def _is_float(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def _size_of_terms(sample, k, exact):
    """A jump, as `floor` has, lies on one side only, so the smaller of the two moves counts."""

    def moved(seed, size):
        generator = torch.Generator().manual_seed(seed)

        def nudge(x):
            return x * (1 + size * torch.randn(x.shape, generator=generator, dtype=x.dtype))

        nudged = _reference(sample, k, nudge)
        return abs(nudged - exact) if np.shape(nudged) == exact.shape else np.zeros_like(exact)

    moves = [np.minimum(moved(seed, _NUDGE), moved(seed, -_NUDGE)) for seed in range(_NUDGES)]
    return np.nan_to_num(np.max(moves, 0) / _NUDGE, posinf=0)
