"""Which function lowers each ATen operation. Every module of `ops` registers its own."""

from collections.abc import Callable
from typing import Any, TypeVar

from occ.frontends.common.families import import_families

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
            qualified = (
                name
                if name.startswith(("prim.", "prims.", "quantized_decomposed."))
                else f"aten.{name}"
            )
            assert qualified not in _lowerings, f"{name} is registered twice"
            _lowerings[qualified] = lowering
        return lowering

    return register


def lowerings() -> dict[str, Lowering]:
    """By the dialect's name for the operation, less its "torch."."""
    import_families("pytorch")
    return _lowerings
