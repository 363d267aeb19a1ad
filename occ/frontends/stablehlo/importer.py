"""Walks a function's operations, and hands each to its lowering."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from occ.errors import OccError
from occ.frontends.stablehlo.complex_numbers import lower_complex
from occ.frontends.stablehlo.context import Context
from occ.frontends.stablehlo.names import name_of, place_of, shown_name, source_name
from occ.frontends.stablehlo.op import Op, convert, widened
from occ.frontends.stablehlo.registry import LOWERINGS, PAYLOADS
from occ.frontends.stablehlo.sizes import SizeArithmetic
from occ.frontends.stablehlo.values import Complex, Value, element_type, is_complex
from occ.ir import mlir
from occ.ir.index import Shape
from occ.ir.linalg.constants import Constants
from occ.ir.mlir import Block, Module, Operation, Type, ir
from occ.ir.scalar import Scalar, Tensor

MAX_DEPTH = 64  # of calls and regions within each other
CALLEES = {"func.call": "callee", "composite": "decomposition"}
_UNVERIFIED = ("stablehlo.composite", "stablehlo.custom_call")  # they may take anything
_KEEP_AN_ELEMENT = ("broadcast_in_dim", "reshape")


class PlacedError(OccError):
    """Its message names the operation already."""


class Importer(Context):
    """`origin` names the file or the function in messages. `symbols` are the inputs' sizes."""

    def __init__(self, module: Module, origin: str, symbols: Sequence[str]) -> None:
        super().__init__(Constants(module, {}, origin))
        self.origin, self._sizes = origin, SizeArithmetic(symbols, self.loop_ends)
        self._stack: list[Operation] = []

    def run(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        *ops, terminator = block.operations
        self.values.update(zip(block.arguments, arguments))
        for op in ops:
            self.lower(op.operation)
        return [self.values[value] for value in terminator.operands]

    def lower(self, operation: Operation) -> None:
        op, operands = Op(self, operation), [self.values[value] for value in operation.operands]
        with self._at(operation):
            if any(is_complex(value.type) for value in (*operation.operands, *operation.results)):
                results = lower_complex(op, operands)
            elif op.name in LOWERINGS:
                results = LOWERINGS[op.name].function(op, *operands)
            else:
                results = self._elementwise(op, *operands)
            listed = results if isinstance(results, Sequence) else [results]
            for value, result in zip(operation.results, listed, strict=True):
                self.values[value] = self._conformed(result, value.type)

    def _elementwise(self, op: Op, *operands: Tensor) -> Tensor:
        """Operands of rank 0 are broadcast."""
        shape = self.common_shape(*operands)
        if sizes := self._sizes.result(op, operands, shape):
            return sizes

        def element(i: Shape) -> Scalar:
            return _payload(op, [self.element(x, i) for x in operands])

        return self.build.compute(shape, element)

    def evaluate(self, block: Block, is_wide: bool, *arguments: Scalar) -> list[Scalar]:
        own: dict[mlir.Value, Scalar] = dict(zip(block.arguments, arguments, strict=True))

        def scalar(value: mlir.Value) -> Scalar:
            if isinstance(value.type, ir.ShapedType) and value.type.rank:
                raise OccError("its region must work on single numbers")
            x = own[value] if value in own else self.element(self.values[value], ())
            return widened(x) if is_wide else x

        *ops, terminator = (Op(self, child.operation) for child in block.operations)
        for op in ops:
            operands = list(map(scalar, op.mlir.operands))
            if op.name in CALLEES:
                with self._at(op.mlir):
                    callee = op.callee(op.attribute(CALLEES[op.name]))
                    results = self.evaluate(callee, is_wide, *operands)
            elif op.name in PAYLOADS or op.name in _KEEP_AN_ELEMENT:
                compute = _wide_payload if is_wide else _payload
                results = [compute(op, operands)] if op.name in PAYLOADS else operands
            elif not operands:
                self.lower(op.mlir)
                continue
            else:
                raise OccError(f"its region holds {op.mlir.name}, which is not elementwise")
            own.update(zip(op.mlir.results, results))
        return list(map(scalar, terminator.mlir.operands))

    @contextmanager
    def _at(self, operation: Operation) -> Iterator[None]:
        outer = self.build.sources
        self._stack.append(operation)
        try:
            if len(self._stack) > MAX_DEPTH:
                raise OccError(f"calls and regions recurse, or nest more than {MAX_DEPTH} deep")
            self.build.sources = (source_name(self._stack),)
            yield
        except PlacedError:
            raise
        except OccError as error:
            raise PlacedError(f"{self._place()}: {error.message}", error.hint) from None
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            if operation.name not in _UNVERIFIED or name_of(operation) in CALLEES:
                raise
            cause = f"its operands and attributes are not those of {name_of(operation)}"
            raise PlacedError(f"{self._place()}: {cause}") from error
        finally:
            self._stack.pop()
            self.build.sources = outer

    def _place(self) -> str:
        return f"{place_of(self._stack, self.origin)}: {shown_name(self._stack[-1])}"

    def _conformed(self, value: Any, type_: Type) -> Any:
        """The value with the sizes that its type spells out."""
        if isinstance(value, Complex):
            return Complex(self._conformed(value.real, type_), self._conformed(value.imag, type_))
        if not isinstance(type_, ir.RankedTensorType):
            return value
        if type_.rank != value.rank:
            raise OccError(f"its result has rank {value.rank}, and cannot be a {type_}")
        shape = tuple(
            dim if size < 0 or dim == size else self.build.same(size, dim, "the result's sizes")
            for dim, size in zip(value.shape, type_.shape)
        )
        return value if shape == value.shape else self.build.compute(shape, lambda i: value[i])


def _payload(op: Op, operands: Sequence[Scalar]) -> Scalar:
    result = PAYLOADS[op.name](op, *operands)
    is_exact = op.name in ("abs", "bitcast_convert", "clamp", "maximum", "minimum", "select")
    return result if is_exact else convert(result, op.type)


def _wide_payload(op: Op, operands: Sequence[Scalar]) -> Scalar:
    """Only an operation that is about its operand's format gets it in that format."""
    if op.name in ("bitcast_convert", "reduce_precision"):
        return _payload(op, [convert(operands[0], element_type(op.mlir.operands[0].type))])
    is_arithmetic = op.type.held.kind == "f" and op.name != "convert"
    return PAYLOADS[op.name](op, *operands) if is_arithmetic else _payload(op, operands)
