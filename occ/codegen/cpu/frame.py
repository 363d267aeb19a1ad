"""The buffers and sizes of the main function, which all lie in the runtime's context."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from occ.codegen.common import payload, runtime_calls
from occ.codegen.common.code import Code, buffer_type
from occ.codegen.common.memory import Layout
from occ.codegen.common.runtime_calls import call_runtime, pointer_type
from occ.ir import arith, index, mlir
from occ.ir.index import Dim, Expr, Symbol
from occ.ir.mlir import Module, Value, ir
from occ.ir.names import UniqueNames
from occ.ir.program import Program
from occ.ir.scalar import Scalar, Tensor
from occ.ir.semantics import I64


class Frame:
    """Where the main function, and each that it is cut into, finds its buffers and sizes."""

    code: Code
    context: Value

    def __init__(self, program: Program, module: Module, layout: Layout) -> None:
        self.module, self.target, self.places = module, program.target, layout.places
        self.names = UniqueNames()
        self.labels: dict[Tensor, str] = {}  # what the dump calls each buffer
        self.messages: dict[str, int] = {}
        self.symbols = program.signature.symbols
        self.sizes = {index.symbol(name): i for i, name in enumerate(self.symbols)}
        self.weight_names = [self.names.take("w_" + weight.name) for weight in layout.weights]
        with ir.InsertionPoint(module.body):
            for name, weight in zip(self.weight_names, layout.weights):
                mlir.memref_global(name, buffer_type(Tensor(weight.dtype, weight.shape)))

    @contextmanager
    def function(self, name: str, public: bool = False) -> Iterator[None]:
        outer = dict(self.__dict__)
        with ir.InsertionPoint(self.module.body):
            op = mlir.function(name, [pointer_type()], public=public)
        op.attributes["no_inline"] = ir.UnitAttr.get()
        with ir.InsertionPoint(block := mlir.add_block(op, [pointer_type()])):
            self.code, self.context = (
                Code(self.target, payload.emit),
                mlir.named(block.arguments[0], "context"),
            )
            self._arena = mlir.named(self._memory("occ_arena"), "arena")
            table = buffer_type(Tensor(I64, (index.symbol("%unknown"),)))
            zero = self.code.index(0)
            self._table = runtime_calls.view(self._memory("occ_sizes"), zero, table, [zero])
            yield
            mlir.create("func.return")
        self.__dict__.update(outer)

    def size(self, x: Dim) -> Value:
        """The present value of an expression in symbols."""
        self._bind_symbols(index.leaves(x))
        return self.code.index(x)

    def set_size(self, symbol: Symbol, value: Value) -> None:
        entry = self.code.index(self.sizes.setdefault(symbol, len(self.sizes)))
        mlir.create("memref.store", [runtime_calls.as_int64(value), self._table, entry])

    def buffer(self, tensor: Tensor) -> Value:
        """The flat buffer of a tensor that has been computed or reserved."""
        place, code = self.places[tensor], self.code
        if place.kind == "weight":
            name = ir.FlatSymbolRefAttr.get(self.weight_names[place.number])
            return mlir.named(
                mlir.value("memref.get_global", [], buffer_type(tensor), name=name), name.value
            )
        if place.kind == "arena":
            return self._view(tensor, self._arena, place.number)
        if place.kind in ("derived", "entry"):
            return self._view(tensor, self._memory(f"occ_{place.kind}"), place.number)
        return self._view(tensor, self._memory(f"occ_{place.kind}", code.index(place.number)))

    def reserve(self, tensor: Tensor) -> Value:
        """The flat buffer for a tensor about to be computed, grown to its size if need be."""
        place, code = self.places[tensor], self.code
        if place.kind in ("arena", "derived", "input"):
            return self.buffer(tensor)
        shape = self._shape(place.returned or tensor)
        name, numbers = f"occ_reserve_{place.kind}", [place.number]
        if place.kind == "slot":
            name, numbers = "occ_reserve", [place.number, tensor.dtype.itemsize, tensor.rank]
        return self._view(tensor, self._memory(name, *map(code.index, numbers), shape))

    def extend(self, tensor: Tensor) -> None:
        """Gives a tensor of the state this one's shape, and keeps its contents."""
        number = self.code.index(self.places[tensor].number)
        call_runtime("occ_extend_state", self.context, number, self._shape(tensor))

    def _shape(self, tensor: Tensor) -> Value:
        code, dims = self.code, Tensor(I64, (max(tensor.rank, 1),))
        code.values[dims] = code.stack_buffer(dims)
        for axis, extent in enumerate(tensor.shape):
            payload.store(code, dims[axis], runtime_calls.as_int64(self.size(extent)))
        return runtime_calls.address_of(code.values[dims])

    def copy(self, source: Value, destination: Value, tensor: Tensor) -> None:
        mlir.create("memref.copy", [source, destination])

    def message_number(self, message: str) -> int:
        return self.messages.setdefault(message, len(self.messages))

    def fail(self, message: str, values: Sequence[Value] = ()) -> None:
        number = self.message_number(message)
        shown = [*values, self.code.index(0), self.code.index(0)][:2]
        call_runtime("occ_fail", self.context, self.code.index(number), *shown)

    def _memory(self, function: str, *arguments: Value) -> Value:
        return runtime_calls.as_bytes(call_runtime(function, self.context, *arguments)[0])

    def _view(self, tensor: Tensor, memory: Value, offset: int = 0) -> Value:
        sizes = [self.size(tensor.size)] if isinstance(tensor.size, Expr) else []
        view = runtime_calls.view(memory, self.code.index(offset), buffer_type(tensor), sizes)
        return mlir.named(view, self.labels.get(tensor, "buffer"))

    def _bind_symbols(self, leaves: frozenset[index.Atom] | Sequence[Symbol]) -> None:
        for symbol in sorted((x for x in leaves if isinstance(x, Symbol)), key=lambda x: x.name):
            if symbol not in self.code.values:
                entry = self.code.index(self.sizes[symbol])
                value = mlir.value("memref.load", [self._table, entry], arith.type_of(I64))
                self.code.values[symbol] = mlir.value(
                    "arith.index_cast", [value], ir.IndexType.get()
                )

    def evaluate(self, x: Scalar) -> Value:
        self._bind_symbols(x.leaves)
        for load in x.loads:
            self._bind_symbols(frozenset().union(*map(index.leaves, load.tensor.shape)))
            self.code.values[load.tensor] = self.buffer(load.tensor)
        return payload.emit(self.code, x)
