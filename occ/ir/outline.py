"""Turns a node into a function of its operands, so that equal ones can be recognised."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from occ.ir import index
from occ.ir.graph import Check, Compute, Kernel, Node, Update
from occ.ir.index import Shape, Symbol
from occ.ir.rewrite import renaming
from occ.ir.scalar import Scalar, Tensor


@dataclass(frozen=True)
class Outline:
    key: tuple  # equal for nodes that differ only in which tensors they read
    operands: tuple[Tensor, ...]
    symbols: tuple[Symbol, ...]


def outline(node: Kernel | Compute | Update | Check) -> Outline:
    operands = tuple(node.reads())
    parts = node.stages if isinstance(node, Kernel) else (node,)
    tensors = [*operands, *(result for part in parts for result in part.results)]
    stand_ins = {t: _stand_in(i, t.dtype, t.shape) for i, t in enumerate(tensors)}
    loops = [
        (p.reduction, p.combiner) if isinstance(p, Compute) else getattr(p, "extents", None)
        for p in parts
    ]
    schedules = repr([part.schedule for part in (node, *parts)])
    key = (*stand_ins.values(), *loops, schedules, *_renamed(node.scalars, *stand_ins.items()))
    return Outline(key, operands, used_symbols(node))


def used_symbols(node: Node) -> tuple[Symbol, ...]:
    """The symbols in a node's own payloads, loops and shapes, in a fixed order."""
    dims = []
    for part in node.stages if isinstance(node, Kernel) else (node,):
        tensors = [*part.results, *part.operands, *(load.tensor for load in part.loads)]
        dims += [dim for tensor in tensors for dim in tensor.shape]
        dims += part.reduction if isinstance(part, Compute) else getattr(part, "extents", ())
    leaves = frozenset().union(*map(index.leaves, dims), *(x.leaves for x in node.scalars))
    return tuple(sorted((x for x in leaves if isinstance(x, Symbol)), key=lambda x: x.name))


@lru_cache(maxsize=1 << 10)  # several passes outline each kernel
def _renamed(scalars: tuple[Scalar, ...], *pairs: tuple[Tensor, Tensor]) -> tuple[Scalar, ...]:
    return tuple(map(renaming(dict(pairs)), scalars))


@lru_cache(maxsize=1 << 16)
def _stand_in(position: int, dtype: np.dtype, shape: Shape) -> Tensor:
    return Tensor(dtype, shape)
