"""Sees through the int32 that exporters like to pass a size through.

A cast to int32 wraps, so it cannot simply be dropped. Where the value becomes a size again, a
check that it fits takes the cast's place, and equal sizes stay recognisably equal.
"""

from collections.abc import Callable

from occ.ir.index import Dim
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import IndexValue, Scalar, as_index, is_op
from occ.ir.semantics import I32, I64

Require = Callable[[Scalar, str, Dim], None]


def without_int32(x: Scalar, require: Require) -> Scalar:
    """`x`, given that each condition that `require(condition, message, value)` gets will hold."""
    return _Widener(require)(x)


class _Widener(Rewriter):
    def __init__(self, require: Require) -> None:
        super().__init__(on_load=lambda load: load)
        self._require = require

    def __call__(self, x: Scalar) -> Scalar:
        if is_op(x, "cast") and x.dtype == I64 and is_op(narrow := x.args[0], "cast"):
            size = self(narrow.args[0])
            if narrow.dtype == I32 and isinstance(size, IndexValue):
                fits = (size >= -(2**31)) & (size < 2**31)
                self._require(
                    fits, "a size of {} does not fit in the model's int32", as_index(size)
                )
                return size
        return super().__call__(x)
