"""Which function lowers each operator. Every module of `ops` registers its own."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from occ.frontends.common.families import import_families
from occ.frontends.onnx.values import AnyValue
from occ.ir.scalar import Tensor

Result = Tensor | AnyValue
Lowering = Callable[..., Result | Sequence[Result | None]]
_L = TypeVar("_L", bound=Lowering)

_lowerings: dict[tuple[str, str], dict[int, Lowering]] = {}


def operator(*names: str, since: int = 1, domain: str = "") -> Callable[[_L], _L]:
    """Registers `lowering(node, *inputs)` from opset `since` until a later one takes over.

    Inputs arrive as tensors, or as None where the model leaves one out. A returned tensor is
    rounded to the type that the operator's schema gives it; a `Value` has its type already.
    """

    def register(lowering: _L) -> _L:
        for name in names:
            versions = _lowerings.setdefault((domain, name), {})
            assert since not in versions, f"{name} is registered twice for opset {since}"
            versions[since] = lowering
        return lowering

    return register


@cache
def find_lowering(domain: str, name: str, opset: int) -> Lowering | None:
    import_families("onnx")
    versions = _lowerings.get((domain, name), {})
    return versions.get(max((since for since in versions if since <= opset), default=0))


def registered_operators() -> list[tuple[str, str]]:
    """The domain and name of each operator that has a lowering."""
    import_families("onnx")
    return list(_lowerings)
