"""Computes a node's result from constant operands, with the bits that generated code gives."""

import math
from collections.abc import Callable, Mapping
from typing import cast

import numpy as np

from occ.ir.graph import Compute
from occ.ir.index import Binary, Dim, Expr, Lookup, Var
from occ.ir.scalar import Const, IndexValue, Load, Op, Scalar, Tensor, walk
from occ.ir.semantics import apply_exact, is_exact

# Elements evaluated at once: few enough that the arrays of subscripts stay in the cache.
_CHUNK = 1 << 17
_BINARY: dict[str, Callable] = {
    "floordiv": lambda a, b: a // np.maximum(b, 1),
    "min": np.minimum,
    "max": np.maximum,
}


def can_evaluate(node: Compute) -> bool:
    """Of reductions only integer sums qualify, as generated code is free to reorder them."""
    return (
        (not node.reduction or (node.combiner == "add" and node.result.dtype.kind in "iu"))
        and all(isinstance(extent, int) for extent in (*node.result.shape, *node.reduction))
        and all(isinstance(extent, int) for load in node.loads for extent in load.tensor.shape)
        and all(isinstance(leaf, Var) for leaf in node.body.leaves)
        and all(is_exact(x.op) for x in walk(node.body) if isinstance(x, Op))
    )


def evaluate(node: Compute, arrays: Mapping[Tensor, np.ndarray]) -> np.ndarray:
    if node.reduction:
        terms = Tensor(node.result.dtype, (*node.result.shape, *node.reduction))
        summed = tuple(range(node.result.rank, terms.rank))
        return np.asarray(evaluate(Compute(terms, node.body), arrays).sum(summed, terms.dtype))
    shape = cast(tuple[int, ...], node.result.shape)
    result = np.empty(shape, node.result.dtype)
    flat = {tensor: np.ravel(array) for tensor, array in arrays.items()}
    split = next(axis for axis in range(len(shape) + 1) if math.prod(shape[axis + 1 :]) <= _CHUNK)
    if not shape or not result.size:
        result[...] = _Evaluator(flat, []).scalar(node.body) if result.size else 0
        return result
    step = _CHUNK // math.prod(shape[split + 1 :])
    for outer in np.ndindex(shape[:split]):
        for start in range(0, shape[split], step):
            rows = np.arange(start, min(start + step, shape[split]))
            grid = [*outer, *np.ix_(rows, *map(np.arange, shape[split + 1 :]))]
            result[(*outer, slice(start, start + step))] = _Evaluator(flat, grid).scalar(node.body)
    return result


class _Evaluator:
    def __init__(self, flat: Mapping[Tensor, np.ndarray], grid: list) -> None:
        self._flat, self._grid = flat, grid
        self._values: dict[Scalar, np.ndarray] = {}

    def scalar(self, root: Scalar) -> np.ndarray:
        for x in walk(root):
            self._values[x] = self._apply(x)
        return self._values[root]

    def _apply(self, x: Scalar) -> np.ndarray:
        if isinstance(x, Const):
            return x.value
        if isinstance(x, IndexValue):
            return self._dim(x.indices[0])
        if isinstance(x, Load):
            # A read out of range lies under a `when` or after a `Check`, and its value is unused.
            array = self._flat[x.tensor]
            padded = array if array.size else np.zeros(1, x.dtype)
            return np.asarray(padded.take(self._dim(x.offset), mode="clip"))
        assert isinstance(x, Op)
        return apply_exact(x.op, x.dtype, *(self._values[arg] for arg in x.args))

    def _dim(self, x: Dim) -> np.ndarray:
        if not isinstance(x, Expr):
            return np.asarray(x, np.int64)
        if isinstance(x, Var):
            return np.asarray(self._grid[x.position], np.int64)
        if isinstance(x, Lookup):
            return self._values[x.value]
        if isinstance(x, Binary):
            return np.asarray(_BINARY[x.op](self._dim(x.left), self._dim(x.right)))
        parts = [np.asarray(math.prod(map(self._dim, atoms), start=f)) for atoms, f in x.terms]
        return np.asarray(sum(sorted(parts, key=np.size)), np.int64)
