"""Element types as the `torch` dialect spells them."""

from occ.abi.element_types import ELEMENT_TYPES, ElementType, PowerOfTwo
from occ.errors import OccError
from occ.ir.semantics import DTYPES

_TYPES = {
    "s" * (type.held.kind == "i") + type.mlir: type
    for type in ELEMENT_TYPES.values()
    if type.held in DTYPES and type.bits >= 8 and type.encoding != PowerOfTwo()
}
_SPELLINGS = {f"torch.{type.name}": spelling for spelling, type in _TYPES.items()}
_SPELLINGS |= {"torch.complex64": "complex<f32>", "torch.complex128": "complex<f64>"}


def spelling_of(dtype: object) -> str:
    """How the dialect spells a `torch.dtype`."""
    if str(dtype) not in _SPELLINGS:
        raise OccError(f"the element type {dtype} is not supported")
    return _SPELLINGS[str(dtype)]


def spelt_type(spelling: str) -> ElementType:
    if spelling not in _TYPES:
        raise OccError(f"the element type {spelling} is not supported")
    return _TYPES[spelling]
