"""What a StableHLO value stands for, and the types of its elements."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.ir.linalg.types import element_of, find_type
from occ.ir.mlir import Type, ir
from occ.ir.scalar import Tensor


@dataclass(frozen=True)
class Complex:
    """A tensor of complex numbers, as its two parts."""

    real: Tensor
    imag: Tensor


Value: TypeAlias = Tensor | Complex


def is_complex(type_: Type) -> bool:
    return isinstance(element_of(type_), ir.ComplexType)


def element_type(type_: Type) -> ElementType:
    """Of a complex type, the type of each part."""
    element = element_of(type_)
    element = element.element_type if is_complex(element) else element
    if (found := find_type(element)) is None:
        raise OccError(f"the type {element} is not supported")
    return found


def parts(value: Value) -> tuple[Tensor, ...]:
    return (value.real, value.imag) if isinstance(value, Complex) else (value,)


def flattened(values: Iterable[Value]) -> list[Tensor]:
    return [part for value in values for part in parts(value)]


def regrouped(tensors: Iterable[Tensor], types: Sequence[Type]) -> list[Value]:
    """The inverse of `flattened`, for values of those types."""
    rest = iter(tensors)
    return [Complex(next(rest), next(rest)) if is_complex(t) else next(rest) for t in types]
