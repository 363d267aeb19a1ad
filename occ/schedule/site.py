"""Where a loop nest stands, as far as a schedule can depend on that."""

import itertools
from collections.abc import Sequence

import numpy as np

from occ.ir import index
from occ.ir.index import Atom, Dim, Expr, Shape
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Scalar, Tensor
from occ.targets import TargetArch

_FIRST_LOCAL = 1 << 20  # above the position of any variable of a graph's nodes


class Site:
    """Makes variables for a kernel's loops. The code generator's subclass also gives them values.

    So a schedule is chosen for the very nest that will be emitted.
    """

    def __init__(self, target: TargetArch) -> None:
        self.target = target
        self.in_task = False  # if set, the nest runs on one thread, as a step of a fused kernel
        self._serial = itertools.count(_FIRST_LOCAL)

    def lanes(self, dtype: np.dtype) -> int:
        return self.target.lanes(dtype)

    def new_var(self, extent: Dim) -> Dim:
        return index.var(next(self._serial), extent)

    def let(self, x: Dim, extent: Dim) -> Dim:
        """A variable equal to `x`, which must lie in [0, extent)."""
        if not isinstance(x, Expr) or isinstance(x, Atom) or extent == 1:
            return x
        self._define(variable := self.new_var(extent), x)
        return variable

    def opaque(self, x: Dim) -> Dim:
        """A symbol equal to the size `x`, which hides from the algebra how it came about."""
        self._define(symbol := index.symbol(f"%{next(self._serial)}"), x)
        return symbol

    def unflatten(self, offset: Dim, shape: Sequence[Dim]) -> Shape:
        return tuple(map(self.let, index.unflatten(offset, shape), shape))

    def flat(self, tensor: Tensor) -> Tensor:
        """A tensor of rank 1 in the same memory."""
        return Tensor(tensor.dtype, (tensor.size,))

    def lane_strides(self, scalars: Sequence[Scalar], axis: Dim, count: int) -> set[Dim | None]:
        """How far apart the loads' elements lie in aligned vectors along a loop; None if uneven."""
        lane = self.new_var(count)
        stepped = Rewriter([(axis, index.symbol("%strip") * count + lane)])
        return {index.coefficient(stepped.dim(x.offset), lane) for s in scalars for x in s.loads}

    def is_dense(self, scalars: Sequence[Scalar], axis: Dim, count: int) -> bool:
        """Whether such vectors need no gather."""
        return self.lane_strides(scalars, axis, count) <= {0, 1}

    def _define(self, name: Dim, x: Dim) -> None:
        """Scheduling needs no values."""
