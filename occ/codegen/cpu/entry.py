"""Lowers a graph to a module on buffers: a function for each kernel, and `occ_main` to call them.

Whatever one step of the main function leaves for another lies in the runtime's context: tensors
in the arena or in slots, and integers in its table of sizes. So a long run of steps can be cut
into functions anywhere, which keeps LLVM's time in proportion to the size of the graph.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from occ.abi.signature import STARTER, MemoryPlan
from occ.codegen.common import runtime_calls
from occ.codegen.common.memory import Layout, plan_memory
from occ.codegen.common.work import shape_of
from occ.codegen.cpu.counters import add_counters, counted
from occ.codegen.cpu.foreign import emit_foreign
from occ.codegen.cpu.frame import Frame
from occ.codegen.cpu.functions import KernelFunctions
from occ.codegen.cpu.predictions import emit_prediction
from occ.errors import UsageError
from occ.ir import arith, mlir
from occ.ir.entries import entry_graphs
from occ.ir.graph import (
    Check,
    Compute,
    Constant,
    Draw,
    Foreign,
    Graph,
    If,
    Kernel,
    Loop,
    Node,
    Prediction,
    Region,
    Size,
    Update,
)
from occ.ir.messages import template
from occ.ir.mlir import Module, Operation, Value, ir
from occ.ir.patterns import is_blank, is_reshape
from occ.ir.program import Program
from occ.ir.scalar import Tensor
from occ.ir.semantics import BOOL, I64
from occ.ir.state import is_extension

_STEPS_PER_FUNCTION = 48


def lower_program(
    program: Program, new_entry: Callable[[Program, Module, Layout], "Entry"]
) -> None:
    graph = program.graph
    counters = None if program.sites is None else add_counters(program, graph)
    sides = entry_graphs(graph, program.signature)
    layout = plan_memory(graph, program.signature)
    with mlir.new_context(), ir.Location.unknown():
        module = Module.create()
        runtime_calls.declare_runtime(module, bool(program.target.gpu or program.target.uses_ane))
        entry = new_entry(program, module, layout)
        entry.counters = counters
        if STARTER in program.signature.entry_ranges():
            entry.starter = sides[-1]
        entry.labels = {
            t: node.sources[-1] for node in graph.walk() if node.sources for t in node.results
        }
        entry.labels |= {t: spec.name for t, spec in zip(graph.inputs, program.signature.inputs)}
        with entry.function("occ_main", public=True):
            entry.emit_once(graph.nodes[: layout.prologue], layout.derived_bytes)
            entry.emit_nodes(graph.nodes[layout.prologue :])
    program.code, program.kernels = module, entry.kernel_count
    program.weights = {
        name: replace(w, name=name) for name, w in zip(entry.weight_names, layout.weights)
    }
    plan = MemoryPlan(
        layout.arena_bytes,
        layout.slots,
        len(entry.sizes),
        tuple(program.weights),
        tuple(entry.messages),
        layout.derived_bytes,
    )
    program.plan = entry.completed(plan)


class Entry(Frame):
    """Emits the steps of the main function."""

    counters: Tensor | None = None
    starter: Graph | None = None  # which has no counters

    def __init__(self, program: Program, module: Module, layout: Layout, vectorize: bool) -> None:
        super().__init__(program, module, layout)
        self._sites, self._state = program.sites, program.signature.state
        self._launched: list[tuple[str, tuple[str, ...], str]] = []  # on another device
        self.kernels = KernelFunctions(module, self.names, program.target, vectorize)

    @property
    def kernel_count(self) -> int:
        return self.kernels.count

    def completed(self, plan: MemoryPlan) -> MemoryPlan:
        return replace(plan, launches=tuple(self._launched))

    def emit_nodes(self, nodes: Sequence[Node]) -> None:
        steps = [node for node in nodes if not self._is_free(node)]
        if len(steps) <= _STEPS_PER_FUNCTION:
            for node in steps:
                with self.code.scope():
                    self.emit_node(node)
            return
        for start in range(0, len(steps), _STEPS_PER_FUNCTION):
            with self.function(name := self.names.take("steps")):
                self.emit_nodes(steps[start : start + _STEPS_PER_FUNCTION])
            mlir.call(name, [self.context])

    def emit_once(self, nodes: Sequence[Node], nbytes: int) -> None:
        """A run takes these steps only if no context has their results yet."""
        if all(map(self._is_free, nodes)):
            return

        def emit_prologue() -> None:
            sites, self._sites = self._sites, None  # a profile is of warmed-up runs
            self.emit_nodes(nodes)
            self._sites = sites
            runtime_calls.call_runtime("occ_end_derived", self.context)

        with self.code.scope():
            (answer,) = runtime_calls.call_runtime(
                "occ_begin_derived", self.context, self.code.index(nbytes)
            )
            self.code.branch(
                arith.operation("ne", I64, BOOL, [answer, self.code.constant(0, I64)]),
                emit_prologue,
            )

    def _is_free(self, node: Node) -> bool:
        return isinstance(node, Constant) or (
            is_reshape(node) and self._shares(node, node.reads()[0])
        )

    def _shares(self, node: Node, tensor: Tensor) -> bool:
        return self.places[node.results[0]] is self.places[tensor]

    def emit_node(self, node: Node) -> None:
        if isinstance(node, Kernel | Compute | Update):
            self._emit_call(node)
        elif isinstance(node, Size):
            self.set_size(
                node.symbol,
                mlir.value("arith.index_cast", [self.evaluate(node.value)], ir.IndexType.get()),
            )
        elif isinstance(node, Draw):
            self.set_size(node.symbol, runtime_calls.draw(self.context, node.is_seeded))
        elif isinstance(node, Check):
            self.code.branch(
                self.evaluate(~node.condition),
                lambda: self.fail(self.message_of(node), [self.evaluate(x) for x in node.values]),
            )
        elif isinstance(node, If):
            self.code.branch(
                self.evaluate(node.condition),
                lambda: self._emit_body(node, node.then),
                lambda: self._emit_body(node, node.otherwise),
            )
        elif isinstance(node, Loop):
            self._emit_loop(node)
        elif isinstance(node, Prediction):
            if not self.target.uses_ane:
                raise UsageError("this graph calls Core ML", "--target apple-m1:ane")
            emit_prediction(self, node)
            self._launched.append(("core_ml", node.sources, ""))
        else:
            assert isinstance(node, Foreign)
            emit_foreign(self, node)

    def message_of(self, node: Check) -> str:
        return template(next(iter(node.sources), None), node.message, len(node.values))

    def _emit_call(self, node: Kernel | Compute | Update) -> None:
        (result,) = node.results
        is_in_place = any(self._shares(node, tensor) for tensor in node.reads())
        if (place := self.places[result]).kind == "state":
            if is_extension(node):
                return self.extend(result)
            if not self._state[place.number].keeps_past:
                number = self.code.index(place.number)
                runtime_calls.call_runtime("occ_overwrite_state", self.context, number)
        destination = self.buffer(result) if is_in_place else self.reserve(result)
        if result.size == 0 or is_blank(node):
            return
        if isinstance(node, Update) and not is_in_place:
            self.copy(self.buffer(node.base), destination, result)
        self.call(node, destination)

    def call(self, node: Kernel | Compute | Update, destination: Value) -> None:
        name, outlined = self.kernels.function_for(node)
        operands = [self.buffer(tensor) for tensor in outlined.operands]
        arguments = [self.context, *operands, destination, *map(self.size, outlined.symbols)]
        if self._sites is None or self.counters is None or self.counters in node.results:
            call = mlir.call(name, arguments)
        else:
            with counted(self, self.counters, len(self._sites), node):
                call = mlir.call(name, arguments)
            self._sites.append((name, node.sources, shape_of(node, self.symbols)))
        self.traced(call, node)

    def traced(self, call: Operation, node: Node) -> None:
        if node.sources:
            call.attributes["occ.sources"] = ir.ArrayAttr.get(
                [*map(ir.StringAttr.get, node.sources)]
            )

    def _emit_body(self, node: Region, graph: Graph) -> None:
        sites, self._sites = self._sites, None if graph is self.starter else self._sites
        self.emit_nodes(graph.nodes)
        self._sites = sites
        self._assign(node, graph.outputs)

    def _assign(self, node: Region, tensors: Sequence[Tensor]) -> None:
        """Makes `tensors` the region's results. All are read before any size changes."""
        pairs = [
            (new, old)
            for new, old in zip(tensors, node.outputs)
            if self.places[new] is not self.places[old]
        ]
        with self.code.scope():
            buffers = [self.buffer(new) for new, _ in pairs]
            shapes = [zip(old.shape, new.shape) for new, old in zip(tensors, node.outputs)]
            dims = {size: extent for shape in shapes for size, extent in shape if size != extent}
            sizes = {size: self.size(dims[size]) for size in node.sizes if size in dims}
        for symbol, value in sizes.items():
            self.set_size(symbol, value)
        with self.code.scope():
            for (_, old), buffer in zip(pairs, buffers):
                self.copy(buffer, self.reserve(old), old)

    def _emit_loop(self, node: Loop) -> None:
        self._assign(node, node.initial)
        self.set_size(node.counter, self.code.index(0))
        op = mlir.create("scf.while", regions=2)
        with self.code.scope(mlir.add_block(op)):
            mlir.create("scf.condition", [self.evaluate(node.condition)])
        with self.code.scope(mlir.add_block(op, region=1)):
            self._emit_body(node, node.body)
            self.set_size(node.counter, self.size(node.counter + 1))
            mlir.create("scf.yield")
