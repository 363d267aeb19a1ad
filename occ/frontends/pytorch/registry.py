"""Which function lowers each ATen operation. Every module of `ops` registers its own."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

Lowering = Callable[..., Any]
_L = TypeVar("_L", bound=Lowering)

_lowerings: dict[str, Lowering] = {}


def aten(*names: str) -> Callable[[_L], _L]:
    """Registers `lowering(call, *operands)` for overloads such as "relu" and "add.Tensor".

    Operands come in the schema's order, defaults included: tensors, numbers, strings, None and
    lists. An int may be a `Dim`, and a float or a bool a `Scalar`. A returned tensor is rounded
    to the result's type.
    """

    def register(lowering: _L) -> _L:
        for name in names:
            qualified = name if name.startswith(("prim.", "prims.")) else f"aten.{name}"
            assert qualified not in _lowerings, f"{name} is registered twice"
            _lowerings[qualified] = lowering
        return lowering

    return register


@cache
def lowerings() -> dict[str, Lowering]:
    """By the dialect's name for the operation, less its "torch."."""
    package = importlib.import_module(f"{__package__}.ops")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _lowerings
