"""The host's function for each of a GPU's kernels, emitted once however many nodes need it."""

from collections.abc import Callable, Sequence
from functools import partial

from occ.codegen.common import payload
from occ.codegen.common.code import Code, buffer_type
from occ.codegen.common.runtime_calls import as_int64, call_runtime, pointer_type
from occ.codegen.gpu.shapes.attention import emit_attention
from occ.codegen.gpu.shapes.contraction import emit_contraction
from occ.codegen.gpu.shapes.launching import Launcher
from occ.codegen.gpu.shapes.maps import emit_check, emit_map, emit_update
from occ.codegen.gpu.shapes.reductions import emit_columns, emit_rows
from occ.ir import index, mlir
from occ.ir.graph import Check, Compute, Kernel, Schedule, Update, stages_of
from occ.ir.index import Dim, Symbol
from occ.ir.mlir import Module, ir
from occ.ir.names import UniqueNames
from occ.ir.outline import Outline, outline
from occ.ir.scalar import Tensor, from_index
from occ.ir.semantics import I64
from occ.schedule.gpu.attention import find_attention
from occ.schedule.gpu.kernels import nest_of
from occ.schedule.gpu.products import FEW_ROWS, Product, size_of
from occ.schedule.gpu.rows import Rows
from occ.schedule.nest import Nest
from occ.targets import TargetArch

STATUS = Tensor(I64, (4,))  # as occ/runtime/c/queue.h reads it
_MESSAGE = index.symbol("%message", signed=True)


class LaunchFunctions:
    """A function takes the context, the buffers of the operands and of the result, and the symbols.

    If the model has checks on the device, the last buffer is their status. A check takes its
    message's number as a last symbol.
    """

    def __init__(
        self,
        module: Module,
        names: UniqueNames,
        target: TargetArch,
        has_status: bool,
        too_large: Callable[[], int],
    ) -> None:
        self._module, self._names, self._target = module, names, target
        self._status, self._too_large = STATUS if has_status else None, too_large
        self._emitted: dict[tuple, str] = {}

    @property
    def count(self) -> int:
        return len(self._emitted)

    def function_for(self, node: Kernel | Compute | Update | Check) -> tuple[str, Outline]:
        outlined = outline(node)
        if outlined.key not in self._emitted:
            kind = node.name if isinstance(node, Kernel) else type(node).__name__.lower()
            self._emitted[outlined.key] = name = self._names.take(kind)
            symbols = (*outlined.symbols, *[_MESSAGE] * isinstance(node, Check))
            self._emit(name, node, (*outlined.operands, *node.results), symbols)
        return self._emitted[outlined.key], outlined

    def _emit(
        self,
        name: str,
        node: Kernel | Compute | Update | Check,
        tensors: Sequence[Tensor],
        symbols: Sequence[Symbol],
    ) -> None:
        sizes = [1, *(tensor.size for tensor in tensors), *_loop_sizes(node)]
        labels = [
            *["operand"] * (len(tensors) - len(node.results)),
            *["result"] * len(node.results),
        ]
        if self._status:
            tensors, labels = [*tensors, self._status], [*labels, "status"]
        types = [pointer_type(), *map(buffer_type, tensors), *[ir.IndexType.get()] * len(symbols)]
        with ir.InsertionPoint(self._module.body):
            op = mlir.function(name, types)
        op.attributes["no_inline"] = ir.UnitAttr.get()
        with ir.InsertionPoint(block := mlir.add_block(op, types)):
            for value, label in zip(block.arguments, ["context", *labels, *map(str, symbols)]):
                mlir.named(value, label)
            host, (context, *arguments) = Code(self._target, payload.emit), block.arguments
            host.values.update(zip((*tensors, *symbols), arguments))

            def refuse_size() -> None:
                call_runtime("occ_fail", context, *map(host.index, (self._too_large(), 0, 0)))

            wide = {
                symbol: mlir.named(as_int64(host.values[symbol]), str(symbol)) for symbol in symbols
            }
            _emit_node(Launcher(host, wide, sizes, self._status, refuse_size), node)
            mlir.create("func.return")


def _loop_sizes(node: Kernel | Compute | Update | Check) -> list[Dim]:
    if isinstance(node, Update):
        return list(node.extents)
    return [index.product(stage.reduction) for stage in stages_of(node)]


def _emit_node(launcher: Launcher, node: Kernel | Compute | Update | Check) -> None:
    if isinstance(node, Check):
        emit_check(launcher, node, STATUS, from_index(_MESSAGE))
    elif isinstance(node, Update):
        emit_update(launcher, node)
    elif nest := nest_of(launcher.host, node):
        _emit_nest(launcher, nest, node.schedule)
    elif node.schedule["kind"] == "attention" and (found := find_attention(stages_of(node))):
        emit_attention(launcher, found, node.schedule)
    elif rows := Rows.of_stages(stages_of(node)):
        emit_rows(launcher, rows, **_fields(node.schedule))


def _fields(schedule: Schedule) -> Schedule:
    return {name: value for name, value in schedule.items() if name != "kind"}


def _emit_nest(launcher: Launcher, nest: Nest, schedule: Schedule) -> None:
    if schedule["kind"] == "map":
        emit_map(launcher, nest, **_fields(schedule))
    elif schedule["kind"] == "rows":
        emit_rows(launcher, Rows.of_nest(nest), **_fields(schedule))
    elif schedule["kind"] == "columns":
        emit_columns(launcher, nest, **_fields(schedule))
    elif "few_rows" in schedule and (product := Product.of(nest)):
        launcher.host.if_less(
            FEW_ROWS,
            size_of(product.rows),
            partial(emit_contraction, launcher, nest, schedule),
            partial(_emit_nest, launcher, nest, schedule["few_rows"]),
        )
    else:
        emit_contraction(launcher, nest, schedule)
