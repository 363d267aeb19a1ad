"""Reads from a condition the steps of a loop for which it can hold."""

from occ.ir import index
from occ.ir.index import Dim, Var
from occ.ir.patterns import conjuncts
from occ.ir.scalar import Scalar, as_index, is_op
from occ.ir.semantics import I64


def _linear(x: Scalar) -> Dim:
    """An int64 in the algebra of sizes, which takes what is read from memory as an unknown."""
    if is_op(x, "add", "sub"):
        a, b = map(_linear, x.args)
        return a + b if is_op(x, "add") else a - b
    return as_index(x)


def end_of(test: Scalar, loop: Var) -> Dim | None:
    """The end, if the test is the same as `loop < end`."""
    if not is_op(test, "lt", "le") or test.args[0].dtype != I64:
        return None
    end = _linear(test.args[1]) - _linear(test.args[0]) + is_op(test, "le") + loop
    return None if loop in index.leaves(end) else end


def ends_of(condition: Scalar, loop: Var) -> list[Dim | None]:
    """`end_of` each test that the condition needs."""
    return [end_of(test, loop) for test in conjuncts(condition)]
