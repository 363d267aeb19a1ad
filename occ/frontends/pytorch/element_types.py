"""PyTorch's element types, as the `torch` dialect and ONNX name them."""

from occ.errors import OccError
from occ.frontends.onnx.element_types import ElementType, element_type

# PyTorch's name, the dialect's, and ONNX's number.
_TYPES = (
    ("bool", "i1", 9),
    ("int8", "si8", 3),
    ("int16", "si16", 5),
    ("int32", "si32", 6),
    ("int64", "si64", 7),
    ("uint8", "ui8", 2),
    ("uint16", "ui16", 4),
    ("uint32", "ui32", 12),
    ("uint64", "ui64", 13),
    ("float16", "f16", 10),
    ("bfloat16", "bf16", 16),
    ("float32", "f32", 1),
    ("float64", "f64", 11),
    ("float8_e4m3fn", "f8E4M3FN", 17),
    ("float8_e4m3fnuz", "f8E4M3FNUZ", 18),
    ("float8_e5m2", "f8E5M2", 19),
    ("float8_e5m2fnuz", "f8E5M2FNUZ", 20),
)
_SPELLINGS = {f"torch.{name}": spelling for name, spelling, _ in _TYPES}
_NUMBERS = {spelling: number for _, spelling, number in _TYPES}


def spelling_of(dtype: object) -> str:
    """How the dialect spells a `torch.dtype`."""
    if str(dtype) not in _SPELLINGS:
        raise OccError(f"the element type {dtype} is not supported")
    return _SPELLINGS[str(dtype)]


def spelt_type(spelling: str) -> ElementType:
    if spelling not in _NUMBERS:
        raise OccError(f"the element type {spelling} is not supported")
    return element_type(_NUMBERS[spelling])
