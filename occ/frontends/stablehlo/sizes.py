"""Keeps arithmetic on sizes in the index algebra, where equal sizes are recognised.

JAX works out symbolic shapes in int32, and spells a floor division as nine other operations.
"""

from collections.abc import Sequence

from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.ops.elementwise import divide, remainder, sign
from occ.frontends.stablehlo.registry import PAYLOADS
from occ.ir import index
from occ.ir.index import Atom, Dim
from occ.ir.scalar import (
    Const,
    IndexValue,
    Scalar,
    apply,
    as_index,
    cast,
    from_index,
    is_op,
    select,
)
from occ.ir.semantics import BOOL, I32, I64

_OPERATIONS = frozenset(
    "add and clamp compare divide maximum minimum multiply negate not or remainder select sign"  # noqa: SIM905
    " subtract".split()
)


class SizeArithmetic:
    """Shapes are taken to fit in int32, as JAX takes them. A loop's counter must be shown to."""

    def __init__(self) -> None:
        self._counters: set[Atom] = set()
        self._counts: set[Scalar] = set()
        self._meanings: dict[Scalar, Scalar] = {}

    def declare_count(self, counter: Atom, value: Dim) -> None:
        """`value` is what a loop's own variable holds at each step, so it does not wrap."""
        self._counters.add(counter)
        self._counts.add(from_index(value))

    def result(self, op: Op, operands: Sequence[Scalar]) -> Scalar | None:
        """The operation done in int64, if it is on sizes and that gives the same value."""
        if op.name not in _OPERATIONS or all(isinstance(x, Const) for x in operands):
            return None
        wide = [found for x in operands if (found := self._widened(x)) is not None]
        if len(wide) < len(operands):
            return None
        if op.name in ("divide", "remainder"):
            self._expect_floor(*wide)
        result = PAYLOADS[op.name](op, *wide)
        result = self._meanings.get(result, result)
        return cast(result, op.type.held) if op.type.held != I32 or self._fits(result) else None

    def _widened(self, x: Scalar) -> Scalar | None:
        if x.loads or x.dtype not in (BOOL, I32, I64):
            return None
        if x.dtype != I32:
            return x
        if isinstance(x, Const):
            return cast(x, I64)
        is_size = is_op(x, "cast") and x.args[0].dtype == I64 and self._fits(x.args[0])
        return x.args[0] if is_size else None

    def _fits(self, x: Scalar) -> bool:
        if self._counters.isdisjoint(x.leaves) or x in self._counts:
            return True
        low, high = index.bounds(as_index(x))
        return low >= -(2**31) and high < 2**31

    def _expect_floor(self, a: Scalar, b: Scalar) -> None:
        """Notes what `jax.numpy`'s floor_divide and remainder of the two would come to."""
        if not (isinstance(a, IndexValue) and isinstance(b, Const) and b.value > 0):
            return
        quotient, rest = divide(a, b), remainder(a, b)
        is_inexact = apply("ne", rest, 0)
        floor = select(apply("ne", sign(a), sign(b)) & is_inexact, quotient - 1, quotient)
        modulus = select(apply("ne", rest < 0, b < 0) & is_inexact, rest + b, rest)
        self._meanings[floor] = from_index(as_index(a) // as_index(b))
        self._meanings[modulus] = from_index(as_index(a) % as_index(b))
