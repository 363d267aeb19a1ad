"""What the lowerings of one module share, and how they have a region or a callee translated."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import Any

from occ.errors import OccError
from occ.frontends.stablehlo.values import Value
from occ.ir import mlir
from occ.ir.index import Atom, Dim, Shape
from occ.ir.linalg.constants import Constants
from occ.ir.mlir import Block, Operation
from occ.ir.scalar import Scalar, Tensor
from occ.ops.builder import Builder


class Context(ABC):
    def __init__(self, constants: Constants) -> None:
        self.build, self.constants = Builder(), constants
        self.values: dict[mlir.Value, Any] = {}
        self.uniform: dict[Tensor, Scalar] = {}  # the tensors whose elements are all one number
        self.loop_ends: dict[Atom, Dim] = {}  # by counter, what a loop's own variable runs up to

    @abstractmethod
    def run(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """Translates a block, and returns its terminator's operands."""

    @abstractmethod
    def lower(self, operation: Operation) -> None:
        """Translates an operation, and enters its results in `values`."""

    @abstractmethod
    def evaluate(self, block: Block, is_wide: bool, *arguments: Scalar) -> list[Scalar]:
        """What a block on tensors of rank 0 returns. It may read values from around it."""

    def common_shape(self, *operands: Tensor) -> Shape:
        columns = zip(*(x.shape for x in operands if x.rank))
        return tuple(
            reduce(lambda a, b: self.build.same(a, b, "the operands' sizes"), c) for c in columns
        )

    def element(self, x: Tensor, i: Shape) -> Scalar:
        if x in self.uniform:
            return self.uniform[x]
        return x[i] if x.rank else self.build.known(x[()])

    def fill(self, shape: Shape, value: Scalar) -> Tensor:
        result = self.build.full(shape, value)
        self.uniform[result] = value
        return result

    def function_body(self, name: str) -> Block:
        symbols = self.constants.symbols
        if name not in symbols or not len(blocks := symbols[name].regions[0].blocks):
            raise OccError(f"@{name} is declared but not defined")
        if len(blocks) > 1:
            raise OccError(f"@{name} has several blocks")
        return blocks[0]
