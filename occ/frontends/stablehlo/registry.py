"""The tables of lowerings, by the names that `names.name_of` gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from occ.ir.scalar import Scalar

Function = TypeVar("Function", bound=Callable[..., Any])

# How a lowering extends to complex operands. "parts": the operation is linear, so each part goes
# through it alone. "product": it is linear in each of two operands. "whole": it takes them itself.
OnComplex = Literal["refused", "parts", "product", "whole"]


@dataclass(frozen=True)
class Lowering:
    """`function(op, *operands)` gives the operation's result, or a sequence of them."""

    function: Callable[..., Any]
    on_complex: OnComplex


LOWERINGS: dict[str, Lowering] = {}
# Elementwise operations: `function(op, *elements)` gives an element, before any rounding.
PAYLOADS: dict[str, Callable[..., Scalar]] = {}


def lowering(*names: str, on_complex: OnComplex = "refused") -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        LOWERINGS.update(dict.fromkeys(names, Lowering(function, on_complex)))
        return function

    return register


def payload(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        PAYLOADS.update(dict.fromkeys(names, function))
        return function

    return register
