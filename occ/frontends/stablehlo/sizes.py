"""Keeps arithmetic on sizes in the index algebra, where equal sizes are recognised.

JAX works out symbolic shapes in int32, and spells a floor division as nine other operations.
"""

from collections.abc import Mapping, Sequence

from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.ops.elementwise import divide, remainder, sign
from occ.frontends.stablehlo.registry import PAYLOADS
from occ.ir import index
from occ.ir.index import Atom, Dim, Shape
from occ.ir.scalar import (
    Const,
    IndexValue,
    Scalar,
    Tensor,
    apply,
    as_index,
    cast,
    from_index,
    is_op,
    select,
)
from occ.ir.semantics import BOOL, I32, I64
from occ.ops.builder import pick
from occ.ops.limits import MAX_RANK

_MAX_FACTOR = 2**22  # a size times more than this may be a hash, which is meant to wrap
_MAX_CHECKED_FACTOR = 2**10  # past this, ordinary sizes overflow, so int32 is worth computing in
# Right whether or not they overflow.
_WRAPPING = ("add", "multiply", "negate", "select", "subtract")
_CHECKED = ("and", "clamp", "compare", "divide", "maximum", "minimum", "not", "or", "remainder")
_OPERATIONS = frozenset((*_WRAPPING, *_CHECKED, "sign"))


class SizeArithmetic:
    """A run checks that shapes fit in int32, where that matters. Anything else must be shown to."""

    def __init__(self, symbols: Sequence[str], loop_ends: Mapping[Atom, Dim]) -> None:
        self._inputs, self._ends = frozenset(map(index.symbol, symbols)), loop_ends
        self._meanings: dict[Scalar, Scalar] = {}

    def result(self, op: Op, operands: Sequence[Tensor], shape: Shape) -> Tensor | None:
        """The operation done in int64, if it is on sizes and that gives the same values."""
        count = index.product(shape)
        is_list = len(shape) <= 1 and isinstance(count, int) and 0 < count <= MAX_RANK
        if op.name not in _OPERATIONS or not is_list:
            return None
        elements = []
        for k in range(index.bounds(count)[0]):
            known = [op.build.known(x[(k,) * x.rank]) for x in operands]
            if (element := self._element(op, known)) is None:
                return None
            elements.append(element)
        return op.build.compute(shape, lambda i: pick(elements, sum(i)))

    def _element(self, op: Op, operands: Sequence[Scalar]) -> Scalar | None:
        wide = [found for x in operands if (found := self._widened(x)) is not None]
        if len(wide) < len(operands) or op.type.encoding:
            return None
        if op.name not in _WRAPPING:
            narrow = [found for x, found in zip(operands, wide) if x.dtype == I32]
            if not all(self._fits(x, _MAX_CHECKED_FACTOR) for x in narrow):
                return None
            for x in narrow:
                if x.leaves <= self._inputs:
                    fits = (x >= -(2**31)) & (x < 2**31)
                    op.build.check(fits, "{}, which is computed from sizes, overflows int32", x)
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

    def _fits(self, x: Scalar, max_factor: int = _MAX_FACTOR) -> bool:
        low, high = index.bounds(value := as_index(x))
        if x.leaves and x.leaves <= self._inputs:
            return all(abs(factor) <= max_factor for _, factor in index.terms(value))
        ends = [self._ends[leaf] for leaf in x.leaves if leaf in self._ends]
        is_below = high < 2**31 or any(index.is_nonnegative(end - value) for end in ends)
        return low >= -(2**31) and is_below

    def _expect_floor(self, a: Scalar, b: Scalar) -> None:
        """Notes what `jax.numpy`'s floor_divide and remainder of the two would come to."""
        if not (isinstance(a, IndexValue) and isinstance(b, Const) and b.value > 0):
            return
        quotient, rest = divide(a, b), remainder(a, b)
        is_inexact = apply("ne", rest, 0)
        floor = select(apply("ne", sign(a), sign(b)) & is_inexact, quotient - 1, quotient)
        modulus = select(apply("ne", rest < 0, b < 0) & is_inexact, rest + b, rest)
        x, divisor = as_index(a), as_index(b)
        # JAX rounds up by negating twice. Plain sizes under the division are easier to prove with.
        whole = -index.ceildiv(-x, divisor) if sum(index.bounds(x)) < 0 else x // divisor
        self._meanings[floor] = from_index(whole)
        self._meanings[modulus] = from_index(x - whole * divisor)
