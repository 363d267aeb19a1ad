"""Draws samples from PyTorch's `op_db`, and runs them in eager mode."""

import random
import warnings
import zlib
from dataclasses import dataclass
from functools import cache, cached_property
from operator import call
from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

TYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int8, torch.int64)


@cache
def operators():
    with warnings.catch_warnings(action="ignore"):
        from torch.testing._internal import common_methods_invocations as database

    # Random operators are wrapped in a call that seeds the generator, which cannot be traced.
    database.wrapper_set_seed = call
    return {op.full_name: op for op in database.op_db if op.supported_dtypes("cpu") & set(TYPES)}


def is_elementwise(operator):
    return type(operator).__name__ in ("UnaryUfuncInfo", "BinaryUfuncInfo")


@dataclass(eq=False)
class Sample:
    operator: Any
    dtype: torch.dtype
    rank: int  # its place in the seeded order
    leaves: list
    nesting: pytree.TreeSpec

    @staticmethod
    def of(operator, dtype, rank, args, kwargs):
        leaves, nesting = pytree.tree_flatten((tuple(args), dict(kwargs)))
        return Sample(operator, dtype, rank, list(map(_dense, leaves)), nesting)

    @cached_property
    def expected(self):
        return self.eager(map(torch.clone, self.tensors))

    @property
    def is_elementwise(self):
        return is_elementwise(self.operator)

    @property
    def tensors(self):
        return [x for x in self.leaves if isinstance(x, torch.Tensor)]

    def arguments(self, tensors, retype=lambda dtype: dtype):
        given = iter(tensors)

        def leaf(x):
            if isinstance(x, torch.Tensor):
                return next(given)
            return retype(x) if isinstance(x, torch.dtype) else x

        return pytree.tree_unflatten(list(map(leaf, self.leaves)), self.nesting)

    def eager(self, tensors, retype=lambda dtype: dtype):
        """PyTorch's results, or None if it rejects the arguments."""
        args, kwargs = self.arguments(tensors, retype)
        try:
            with torch.no_grad():
                return pytree.tree_leaves(self.operator(*args, **kwargs))
        except Exception:
            return None

    @cached_property
    def signature(self):
        """Samples that differ only in their tensors' elements have one signature."""
        args, kwargs = self.arguments(f"{x.dtype}{list(x.shape)}" for x in self.tensors)
        shown = [*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
        return ", ".join(shown).replace("torch.", "")

    @cached_property
    def kernels(self):
        """The ATen operations that eager mode runs."""
        with _Recorder() as recorder:
            self.eager(map(torch.clone, self.tensors))
        return frozenset(recorder.seen)

    @property
    def is_random(self):
        """Attention is tagged for its dropout, which a compiled model refuses."""
        drawing = [x for x in self.kernels if torch.Tag.nondeterministic_seeded in x.tags]
        return any("attention" not in str(x) and "rrelu" not in str(x) for x in drawing)

    def __str__(self):
        return f"{self.operator.full_name}({self.signature}), sample {self.rank}"


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.add(function)
        return function(*args, **kwargs or {})


def draw(operator, dtype, most=None):
    """A seeded choice among the samples that PyTorch itself can run."""
    if dtype not in operator.supported_dtypes("cpu"):
        return []
    seed = zlib.crc32(f"{operator.full_name} {dtype}".encode())
    torch.manual_seed(seed)
    given = list(operator.sample_inputs_func(operator, "cpu", dtype, False))
    random.Random(seed).shuffle(given)
    samples = [
        Sample.of(operator, dtype, k, (x.input, *x.args), x.kwargs)
        for k, x in enumerate(given[:most])
    ]
    return [sample for sample in samples if sample.expected is not None]


def _dense(x):
    """A compiled model sees a tensor's elements, and not how they lie in memory."""
    if isinstance(x, torch.Tensor) and x.layout == torch.strided:
        return x.detach().clone(memory_format=torch.contiguous_format)
    return x
