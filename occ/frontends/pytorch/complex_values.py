"""Complex tensors. Inside a graph one is two real tensors, and at its edges a tensor of pairs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from occ.ir.scalar import Tensor
from occ.ir.torch_dialect import TensorType
from occ.ops.builder import Builder, Value
from occ.ops.views import slice_at

# The lowerings that take over when an operand or the result is complex.
OVERLOADS: dict[str, Callable[..., Any]] = {}


class Complex(NamedTuple):
    real: Tensor
    imag: Tensor

    @staticmethod
    def of(build: Builder, pairs: Tensor) -> "Complex":
        build.same(pairs.shape[-1], 2, "the last dimension and the parts of a complex number")
        return Complex(*(slice_at(build, pairs, pairs.rank - 1, part) for part in (0, 1)))


@dataclass(frozen=True)
class ComplexValue(Value):
    """`tensor` holds the pairs."""

    parts: Complex


def part_type(type_: TensorType | None) -> TensorType | None:
    """Of the real part, if it is complex."""
    is_complex = type_ and type_.element.startswith("complex<")
    return replace(type_, element=type_.element[8:-1]) if type_ and is_complex else None
