"""Finds the branches that a trace takes on whether a symbolic size is 0 or 1.

PyTorch answers a test for 0 unseen, since its symbols are positive. It records a test for 1 among
its own, which concern only strides. So both are caught as the program's Python makes them.
"""

import operator
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from types import CodeType
from typing import Any

import sympy
import torch

from occ.frontends.pytorch.places import is_users
from occ.frontends.pytorch.private import (
    ValueRanges,
    bound_sympy,
    export_patches,
    int_oo,
    replaced,
    shape_config,
)

SMALLEST_GENERAL = 2
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_LAYERS = f"{Path(torch.nn.__file__).parent}/"
_COMPARISONS = {"__eq__": sympy.Eq, "__ne__": sympy.Ne, "__lt__": operator.lt}
_COMPARISONS |= {"__le__": operator.le, "__gt__": operator.gt, "__ge__": operator.ge}
_EXTREMES = {"__sym_max__": sympy.Max, "__sym_min__": sympy.Min}
_EXTREME_FUNCTIONS = ("sym_max", "sym_min", "_tensor_min_max")  # the last is export's max and min


def any_sizes() -> Any:
    """Without this, PyTorch simplifies as if no symbolic size were 1."""
    return shape_config.patch(backed_size_oblivious=True)


def holds_from(smallest: int, condition: sympy.Basic) -> bool:
    """Whether it is sure to hold where no size is below `smallest`."""
    ranges = dict.fromkeys(condition.free_symbols, ValueRanges(smallest, int_oo))
    return bound_sympy(condition, ranges).lower is sympy.true


def excludes_one(condition: sympy.Basic) -> bool:
    """Whether it holds for the general sizes, but may fail where one is 1."""
    return holds_from(SMALLEST_GENERAL, condition) and not holds_from(1, condition)


def with_ones(x: Any, ones: Collection[sympy.Symbol] = ()) -> Any:
    """`x` is a number, a symbolic number or an expression."""
    expression = x.node.expr if isinstance(x, SYMBOLIC) else sympy.S(x)
    return expression.xreplace(dict.fromkeys(ones, sympy.S.One))


class SizeTests:
    """What a program's tests of its sizes find. They are answered as if each of `ones` were 1."""

    def __init__(self, ones: Collection[sympy.Symbol]) -> None:
        self.conditions: list[sympy.Basic] = []
        self.not_zero: set[sympy.Symbol] = set()
        self._ones, self._thread = ones, threading.get_ident()

    @contextmanager
    def watching(self) -> Iterator[None]:
        hooks: list[tuple[type, str, Callable]] = [(torch.SymBool, "__bool__", self._truth)]
        hooks += [(torch.SymInt, name, self._comparison) for name in _COMPARISONS]
        hooks += [(torch.SymInt, name, self._extreme) for name in _EXTREMES]
        with any_sizes(), ExitStack() as stack:
            for kind, name, hook in hooks:
                stack.enter_context(replaced(kind, name, self._hooked(kind, name, hook)))
            yield

    def _hooked(self, kind: type, name: str, hook: Callable) -> Callable:
        original = getattr(kind, name)

        def method(*operands: Any) -> Any:
            is_ours = threading.get_ident() == self._thread and all(map(_has_hint, operands))
            return hook(name, original, *operands) if is_ours else original(*operands)

        return method

    def _truth(self, name: str, original: Callable, value: torch.SymBool) -> bool:
        if not _is_the_programs_test():
            return original(value)
        test = with_ones(value, self._ones)
        answer = bool(test.xreplace(value.node.shape_env.backed_var_to_val))
        condition = test if answer else sympy.Not(test)
        if not holds_from(0, condition) and condition not in self.conditions:
            self.conditions.append(condition)
        # A guard would let PyTorch rule the small sizes out for the rest of the trace.
        return answer if self._ones or holds_from(SMALLEST_GENERAL, condition) else original(value)

    def _comparison(self, name: str, original: Callable, a: Any, b: Any) -> Any:
        result = original(a, b)
        if result is NotImplemented or not _is_the_programs_test():
            return result
        if not with_ones(result).free_symbols:
            self._note_zeros(_COMPARISONS[name], a, b, result)
        # `n > 1 and flag` is the comparison itself if that is false, so it must be a real bool.
        test = with_ones(result, self._ones)
        return bool(test) if self._ones and not test.free_symbols else result

    def _extreme(self, name: str, original: Callable, a: Any, b: Any) -> Any:
        result = original(a, b)
        entered = list(takewhile(lambda code: not is_users(code.co_filename), _callers()))
        is_the_programs = entered and entered[-1].co_name in _EXTREME_FUNCTIONS
        if is_the_programs and with_ones(result) in (with_ones(a), with_ones(b)):
            self._note_zeros(_EXTREMES[name], a, b, result)
        return result

    def _note_zeros(self, operation: Callable, *numbers: Any) -> None:
        """Notes each size that must be positive for `operation` to simplify as it has."""
        expressions = list(map(with_ones, numbers))
        for symbol in set().union(*(x.free_symbols for x in expressions)):
            from_zero = {symbol: sympy.Dummy(integer=True, nonnegative=True)}
            a, b, result = (x.xreplace(from_zero) for x in expressions)
            if operation(a, b) != result:
                self.not_zero.add(symbol)


def _has_hint(x: Any) -> bool:
    return x.node.has_hint() if isinstance(x, SYMBOLIC) else isinstance(x, int | float)


def _callers() -> Iterator[CodeType]:
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    return (code for code in codes if code.co_filename != __file__)


def _is_the_programs_test() -> bool:
    files = (code.co_filename for code in _callers())
    caller = next(file for file in files if file != torch.__file__)
    # A recurrent layer's loop is traced by Dynamo, whose generated guards test strides.
    return (is_users(caller) or caller.startswith(_LAYERS)) and export_patches.__file__ not in files
