"""Decides which of a kernel's index arithmetic can be done in 32 bits.

Sums and products may wrap, so long as the subscript that they give is in range. The operands of a
division or a comparison must fit. Where that depends on sizes, the host checks it before a launch.
"""

from collections.abc import Sequence
from itertools import combinations

from occ.ir import index
from occ.ir.index import Binary, Dim, Expr, Symbol, Var
from occ.ir.rewrite import Rewriter
from occ.targets.gpus import MAX_ELEMENTS

_LARGE = 1 << 20


def magnitude(x: Dim) -> Dim | None:
    """A bound on |x| in terms of sizes alone, if there is one."""
    if max(map(abs, index.bounds(x))) <= _LARGE or not isinstance(x, Expr):
        return max(map(abs, index.bounds(x)))
    if isinstance(x, Var):
        return magnitude(x.extent)
    if isinstance(x, Symbol):
        return None if x.signed else x
    if isinstance(x, Binary):
        return _of_binary(x)
    if isinstance(x, index.Atom):
        return None
    parts = {atom: bound for atom in x.atoms if (bound := magnitude(atom)) is not None}
    if len(parts) < len(x.atoms):
        return None
    return index.total(
        [index.product([abs(f), *(parts[a] for a in atoms)]) for atoms, f in x.terms]
    )


def _of_binary(x: Binary) -> Dim | None:
    left, right = magnitude(x.left), magnitude(x.right)
    if x.op == "floordiv":
        return left if left is None or not index.is_size(x.right) else left // x.right + 1
    if x.op == "min" and index.is_nonnegative(x) and right is not None:
        return right if left is None else index.minimum(left, right)
    return None if left is None or right is None else index.maximum(left, right)


class NarrowIndices:
    def __init__(self, sizes: Sequence[Dim]) -> None:
        """`sizes` are those of the kernel's tensors and loops."""
        self.limits: dict[Dim, None] = {}  # the host checks that none is over MAX_ELEMENTS
        self._known: dict[Dim, bool] = {}
        self._sizes = list(dict.fromkeys(sizes))
        for size in self._sizes:
            self.require(size)

    def require(self, x: Dim) -> None:
        if index.bounds(x)[1] > MAX_ELEMENTS and (bound := magnitude(x)) is not None:
            self.limits[bound] = None

    def fits(self, x: Dim) -> bool:
        if x not in self._known:
            is_small = max(map(abs, index.bounds(x))) <= MAX_ELEMENTS
            bound = None if is_small else magnitude(x)
            self._known[x] = is_small or (isinstance(bound, Expr) and self._is_modest(bound))
            if self._known[x] and bound is not None:
                self.limits[bound] = None
        return self._known[x]

    def _is_modest(self, bound: Expr) -> bool:
        """Whether it grows no faster than the tensors, so that the check fails only with them."""
        symbols = frozenset().union(bound.leaves, *map(index.leaves, self._sizes))
        for count in {1, 2, len(bound.leaves)}:
            for large in combinations(bound.leaves, count):
                at = Rewriter((x, _LARGE if x in large else 1) for x in symbols)
                values = [index.bounds(at.dim(x))[1] for x in (bound, *self._sizes)]
                if values[0] > 4 * max(values[1:]) + _LARGE:
                    return False
        return True
