"""An operation as its lowering sees it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from occ.abi.element_types import ElementType, SmallInteger
from occ.frontends.stablehlo.context import Context
from occ.frontends.stablehlo.names import name_of
from occ.frontends.stablehlo.values import element_type
from occ.ir.conversions import to_type
from occ.ir.index import Dim, Shape
from occ.ir.mlir import Block, Operation, ir
from occ.ir.scalar import Scalar, Tensor, apply, cast
from occ.ir.semantics import F64
from occ.ops.builder import Builder

ScalarFunction = Callable[..., list[Scalar]]


@dataclass(frozen=True)
class Op:
    context: Context
    mlir: Operation

    @property
    def build(self) -> Builder:
        return self.context.build

    @cached_property
    def name(self) -> str:
        return name_of(self.mlir)

    @cached_property
    def type(self) -> ElementType:
        """Of the first result's elements."""
        return element_type(self.mlir.results[0].type)

    @property
    def declared_shape(self) -> tuple[int, ...]:
        """Of the first result, for an operation that the dialect requires to have a static one."""
        return tuple(self.mlir.results[0].type.shape)

    def attribute(self, name: str) -> Any:
        """Also one that a composite or a custom call holds for the operation it stands for."""
        own = self.mlir.attributes
        nested = (own[key] for key in ("composite_attributes", "mhlo.attributes") if key in own)
        return next((table[name] for table in (own, *nested) if name in table), None)

    def number(self, name: str, default: Any = None) -> Any:
        found = self.attribute(name)
        return default if found is None else found.value

    def integers(self, name: str, default: Sequence[int] = ()) -> tuple[int, ...]:
        """A table comes row by row."""
        found = self.attribute(name)
        if isinstance(found, ir.DenseElementsAttr):
            return tuple(np.array(found).ravel().tolist()) or tuple(default)
        return tuple(() if found is None else found) or tuple(default)

    def choice(self, name: str) -> str:
        """The case of an enumeration, such as LT, or "" if none is given."""
        found = self.attribute(name)
        return "" if found is None else str(found).replace("<", " ").rstrip(">").split()[-1]

    def block(self, region: int = 0) -> Block:
        return self.mlir.regions[region].blocks[0]

    def callee(self, symbol: ir.Attribute) -> Block:
        return self.context.function_body(symbol.value)

    def scalar_function(self, block: Block | None = None, is_wide: bool = False) -> ScalarFunction:
        """A region on tensors of rank 0, such as a comparator, as a function on payloads.

        If `is_wide`, it computes and returns every float in float64, for a long chain of steps.
        """
        return partial(self.context.evaluate, self.block() if block is None else block, is_wide)

    def item(self, x: Tensor) -> Scalar:
        return self.build.known(x[()])

    def dims(self, x: Tensor) -> Shape:
        """The elements of a short list or table of integers, which may be negative."""
        return self.build.dims(self.build.reshape(x, (x.size,)), "a list of sizes")

    def shape(self, dims: Sequence[Dim]) -> Shape:
        """Sizes that have been worked out, once a check has found that none is negative."""
        self.build.shape(dims)
        return tuple(dims)

    def require_at_most(self, size: Dim, limit: Dim, what: str) -> None:
        self.build.check(apply("le", size, limit), f"{what} is {{}}, past {{}}", size, limit)

    def converted(self, x: Tensor) -> Tensor:
        """`x` in the type of the result."""
        if x.dtype == self.type.held and not self.type.encoding:
            return x
        return self.build.compute(x.shape, lambda i: convert(x[i], self.type))


def convert(x: Scalar, type_: ElementType) -> Scalar:
    """A float that is too large for an integer saturates, as it does in XLA."""
    if isinstance(small := type_.encoding, SmallInteger) and x.dtype.kind == "f":
        low = -(2 ** (type_.bits - 1)) * small.signed
        x = apply("min", apply("max", x, low), low + 2**type_.bits - 1)
    return to_type(x, type_) if type_.encoding else cast(x, type_.held)


def widened(x: Scalar) -> Scalar:
    return cast(x, F64) if x.dtype.kind == "f" else x
