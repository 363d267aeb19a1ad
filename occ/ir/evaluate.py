"""Computes a node's result from constant operands, with the bits that generated code gives."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from occ.ir.conversions import Conversion
from occ.ir.graph import Compute
from occ.ir.index import Binary, Dim, Expr, Lookup, Var, loop_vars, terms
from occ.ir.rewrite import replacing, substitute
from occ.ir.scalar import Const, IndexValue, Load, Op, Scalar, Tensor, walk
from occ.ir.semantics import apply_exact, is_exact
from occ.ir.weights import Weight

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
            rows = range(start, min(start + step, shape[split]))
            box = [*(range(i, i + 1) for i in outer), rows, *map(range, shape[split + 1 :])]
            result[tuple(slice(r.start, r.stop) for r in box)] = _Evaluator(flat, box).scalar(
                node.body
            )
    return result


def values_over(
    x: Scalar, loops: Sequence[Var], weights: Mapping[Tensor, Weight]
) -> np.ndarray | None:
    """`x`, with an axis for each of the loops, if it is known at compile time."""
    result = Tensor(x.dtype, tuple(loop.extent for loop in loops))
    node = Compute(result, substitute(x, loops, loop_vars(result.shape)))
    if not (
        x.leaves <= set(loops) and can_evaluate(node) and all(t in weights for t in node.reads())
    ):
        return None
    return evaluate(node, {tensor: weights[tensor].load() for tensor in node.reads()})


def table_of(x: Scalar, part: Scalar, values: np.ndarray) -> np.ndarray | None:
    """What `x` is for each of those values of one of its parts, if it depends on nothing else."""
    table = Tensor(part.dtype, values.shape)
    body = replacing(x, part, element := table[loop_vars(table.shape)])
    node = Compute(Tensor(x.dtype, table.shape), body)
    is_alone = body.loads == (element,) and not any(isinstance(y, IndexValue) for y in walk(body))
    return evaluate(node, {table: values}) if is_alone and can_evaluate(node) else None


class _Evaluator:
    """Evaluates payloads over a box of the loops, in arrays that broadcast to its shape."""

    def __init__(self, flat: Mapping[Tensor, np.ndarray], box: Sequence[range]) -> None:
        self._flat, self._box = flat, box
        self._grid = np.ix_(*(np.arange(r.start, r.stop) for r in box))
        self._values: dict[Scalar, np.ndarray] = {}

    def scalar(self, root: Scalar) -> np.ndarray:
        for x in walk(root):
            if x not in self._values:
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
            if (view := self._strided(array, x.offset)) is not None:
                return view
            padded = array if array.size else np.zeros(1, x.dtype)
            return np.asarray(padded.take(self._dim(x.offset), mode="clip"))
        if isinstance(x, Conversion):
            return self.scalar(x.expanded)
        assert isinstance(x, Op)
        return apply_exact(x.op, x.dtype, *(self._values[arg] for arg in x.args))

    def _strided(self, array: np.ndarray, offset: Dim) -> np.ndarray | None:
        """The elements as a view, if the offset is linear and stays inside the array."""
        start, steps = 0, [0] * len(self._box)
        for atoms, factor in terms(offset):
            if not atoms:
                start += factor
            elif len(atoms) == 1 and isinstance(loop := atoms[0], Var):
                start += factor * self._box[loop.position].start
                steps[loop.position] = factor
            else:
                return None
        reaches = [step * (len(r) - 1) for step, r in zip(steps, self._box)]
        low, high = (start + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
        if low < 0 or high >= array.size:
            return None
        shape = [len(r) if step else 1 for step, r in zip(steps, self._box)]
        return as_strided(array[start:], shape, [step * array.itemsize for step in steps])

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
