"""Reads operations of the `torch` dialect into a graph."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from occ.errors import MISFITS, OccError
from occ.frontends.pytorch import numbers
from occ.frontends.pytorch.call import Call
from occ.frontends.pytorch.complex_values import OVERLOADS, Complex, ComplexValue, part_type
from occ.frontends.pytorch.element_types import spelt_type
from occ.frontends.pytorch.literals import Resource, read_literal
from occ.frontends.pytorch.registry import lowerings
from occ.frontends.pytorch.upstream import lower_upstream
from occ.ir import mlir
from occ.ir.linalg.constants import Constants
from occ.ir.linalg.locations import line_and_column, source_name
from occ.ir.mlir import Block, Module, Operation, Type
from occ.ir.scalar import Scalar, Tensor, cast, less
from occ.ir.semantics import BOOL
from occ.ir.torch_dialect import TensorType
from occ.ops.builder import Builder, Value
from occ.ops.limits import check_shape
from occ.ops.views import stacked

_SOURCE_LINE = re.compile(r'"([^"]+)":(\d+):\d+')
_WITHOUT_EFFECT = ("torch.symbolic_int", "torch.bind_symbolic_shape")
_MISFITS = (*MISFITS, AssertionError, AttributeError)  # operands of the wrong kind, too


class _Placed(OccError):
    """An error that names its operation already."""


class Reader:
    """An item is a `Value`, a number as `registry.aten` describes it, a string, None or a list."""

    def __init__(self, module: Module, weights: Mapping[str, Resource], origin: str) -> None:
        self.build = Builder()
        self._constants, self._weights = Constants(module, {}, origin), weights
        self._origin = origin
        self._items: dict[mlir.Value, Any] = {}
        self._callers: list[str] = []

    def read_block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Returns the terminator's operands."""
        *ops, terminator = (op.operation for op in block.operations)
        self._items.update(zip(block.arguments, arguments))
        for op in ops:
            name = op.attributes["name"].value if op.name == "torch.operator" else op.name
            if name.startswith("torch.constant."):
                self._items[op.result] = _constant(op)
            elif name not in _WITHOUT_EFFECT:
                with self._blaming(op, name.removeprefix("torch.")):
                    self._items.update(zip(op.results, self._read(op, name)))
        return [self._items[value] for value in terminator.operands]

    def read_entry(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        try:
            return self.read_block(block, arguments)
        except _Placed as error:
            raise OccError(error.message, error.hint) from error.__cause__

    def as_value(self, item: Any, type_: Type) -> Value:
        """A number becomes a tensor of rank 0."""
        if isinstance(item, Value):
            return item
        if (dtype := numbers.NUMBER_TYPES.get(str(type_))) is None:
            raise OccError(f"a {type_} cannot be returned")
        return self.build.native(self.build.full((), cast(item, dtype)))

    def as_item(self, value: Value, type_: Type) -> Any:
        if TensorType.of(type_):
            return value
        return numbers.as_number(self.build, value.tensor[()], str(type_))

    def _read(self, op: Operation, name: str) -> Sequence[Any]:
        operands = [self._items[value] for value in op.operands]
        match name:
            case "torch.prim.ListConstruct" | "torch.prim.TupleConstruct":
                return [operands]
            case "torch.prim.ListUnpack" | "torch.prim.TupleUnpack":
                pairs = zip(operands[0], op.results, strict=True)
                return [self._typed(item, result.type) for item, result in pairs]
            case "torch.aten.__getitem__.t" | "torch.prim.TupleIndex":
                return [self._typed(operands[0][operands[1]], op.result.type)]
            case "torch.tensor_static_info_cast" | "torch.derefine" | "torch.prim.unchecked_cast":
                return operands
            case "torch.vtensor.literal":
                users = [use.owner.operation for use in op.result.uses]  # the latest first
                self.build.sources = (source_name(users[-1] if users else op),)
                return [read_literal(self.build, op, self._constants, self._weights)]
            case "torch.runtime.assert":
                self.build.sources = (source_name(op),)
                self.build.check(cast(operands[0], BOOL), op.attributes["message"].value)
                return []
            case "torch.prim.If":
                return self._branch(op, *operands)
            case "torch.prim.Loop":
                return self._loop(op, *operands)
            case "func.call":
                return self._call(op.attributes["callee"].value, operands)
        self.build.sources = (source_name(op),)
        results = self._lower(op, name.removeprefix("torch."), operands)
        return [self._typed(item, result.type) for item, result in zip(results, op.results)]

    def _lower(self, op: Operation, name: str, operands: list[Any]) -> Sequence[Any]:
        family = [*name.split("."), ""][1]
        if family in numbers.OPERATIONS and all(map(numbers.is_number, operands)):
            return [numbers.calculate(family, operands)]
        lowering, declared = lowerings().get(name), [TensorType.of(x.type) for x in op.results]
        users = [use.owner.operation for result in op.results for use in result.uses]
        items = next((u.results for u in users if u.name == "torch.prim.ListUnpack"), None)
        is_complex = any(part_type(TensorType.of(x.type)) for x in items or op.results)
        if (is_complex or any(map(_is_complex, operands))) and not (
            lowering := OVERLOADS.get(name)
        ):
            raise OccError("the operation is not supported for complex numbers")
        if lowering is None:
            return lower_upstream(self.build, op, self._items)
        tensor_types = [part_type(type_) or type_ for type_ in declared]
        types = [spelt_type(type_.element) if type_ else None for type_ in tensor_types]
        wanted = [any(True for _ in result.uses) for result in op.results]
        call = Call(
            name.partition(".")[2],
            self.build,
            [x.type if isinstance(x, Value) else None for x in operands],
            types,
            wanted,
            rank=next((len(type_.shape) for type_ in tensor_types if type_), 0),
            length=None if items is None else len(items),
            is_complex=is_complex,
        )
        results = lowering(call, *_tensors(operands))
        if len(op.results) == 1:
            return [results]
        results = list(results or ())
        if any(wanted[len(results) :]):
            raise OccError("it is supported for inference, where only its first result is used")
        return [item if is_wanted else None for item, is_wanted in zip(results, wanted)]

    def _typed(self, item: Any, type_: Type) -> Any:
        if item is None or isinstance(item, list | complex):
            return item
        if numbers.is_number(item):
            return numbers.as_number(self.build, item, str(type_))
        if (declared := TensorType.of(type_)) is None:
            raise OccError(
                f"its result is a {type_}",
                "a !torch.vtensor with a rank and an element type, as torch.export gives",
            )
        if not (part := part_type(declared)):
            return self._as_declared(item.tensor if isinstance(item, Value) else item, declared)
        item = _tensors(item)
        parts = item if isinstance(item, Complex) else Complex.of(self.build, item)
        real, imag = (self._as_declared(x, part) for x in parts)
        parts = Complex(real.tensor, imag.tensor)
        return ComplexValue(stacked(self.build, parts, len(part.shape)), real.type, parts)

    def _as_declared(self, tensor: Tensor, declared: TensorType) -> Value:
        if tensor.rank != len(declared.shape):
            raise OccError(f"its result has the shape {list(tensor.shape)}, and is no {declared}")
        shape = [
            dim if size in (None, dim) else self.build.same(size, dim, "a size and its type's")
            for dim, size in zip(tensor.shape, declared.shape)
        ]
        check_shape(shape)
        if tuple(shape) != tensor.shape:
            tensor = self.build.compute(shape, tensor.__getitem__)
        return self.build.typed(tensor, spelt_type(declared.element))

    def _call(self, name: str, arguments: list[Any]) -> list[Any]:
        blocks = self._constants.symbols[name].regions[0].blocks
        if len(blocks) != 1 or name in self._callers:
            raise OccError(f"@{name} must be one block, and must not call itself")
        self._callers.append(name)
        results = self.read_block(blocks[0], arguments)
        self._callers.pop()
        return results

    def _branch(self, op: Operation, condition: Scalar | bool) -> list[Any]:
        types = [result.type for result in op.results]

        def side(region: int) -> list[Tensor]:
            return self._pack(self.read_block(op.regions[region].blocks[0]), types)

        results = self.build.branch(cast(condition, BOOL), lambda: side(0), lambda: side(1))
        return self._unpack(results, types)

    def _loop(self, op: Operation, most: Any, *initial: Any) -> list[Any]:
        """The first of the carried values is whether to go on."""
        types = [operand.type for operand in op.operands][1:]

        def body(counter: Any, carried: Sequence[Tensor]) -> list[Tensor]:
            arguments = [counter, *self._unpack(carried[1:], types[1:])]
            return self._pack(self.read_block(op.regions[0].blocks[0], arguments), types)

        results = self.build.loop(
            self._pack(initial, types),
            lambda counter, carried: less(counter, most) & carried[0][()],
            body,
        )
        return self._unpack(results[1:], types[1:])

    def _pack(self, items: Sequence[Any], types: Sequence[Type]) -> list[Tensor]:
        return [self.as_value(item, type_).tensor for item, type_ in zip(items, types)]

    def _unpack(self, tensors: Sequence[Tensor], types: Sequence[Type]) -> list[Any]:
        return [
            self._typed(x if TensorType.of(type_) else x[()], type_)
            for x, type_ in zip(tensors, types)
        ]

    @contextmanager
    def _blaming(self, op: Operation, name: str) -> Iterator[None]:
        try:
            yield
        except _Placed:
            raise
        except OccError as error:
            raise _Placed(f"{self._place(op)}: {name}: {error.message}", error.hint) from None
        except _MISFITS as error:
            raise _Placed(f"{self._place(op)}: {name}: cannot be translated: {error!r}") from error

    def _place(self, op: Operation) -> str:
        if position := line_and_column(op.location):
            return self._origin + position
        line = _SOURCE_LINE.search(str(op.location))
        return f"{self._origin}: {_unescaped(line[1])}:{line[2]}" if line else self._origin


def _constant(op: Operation) -> Any:
    return op.attributes["value"].value if "value" in op.attributes else None


def _tensors(item: Any) -> Any:
    if isinstance(item, list):
        return list(map(_tensors, item))
    if isinstance(item, ComplexValue):
        return item.parts
    return item.tensor if isinstance(item, Value) else item


def _is_complex(item: Any) -> bool:
    is_one = isinstance(item, ComplexValue | complex)
    return any(map(_is_complex, item)) if isinstance(item, list) else is_one


def _unescaped(text: str) -> str:
    """MLIR prints a byte outside ASCII as two hex digits."""
    data = re.sub(rb"\\([0-9A-F]{2})", lambda code: bytes([int(code[1], 16)]), text.encode())
    return data.decode(errors="replace")
