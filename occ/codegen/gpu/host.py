"""The main function of a model on a GPU. Its buffers are the device's, and its steps are launches.

The host reaches a tensor only through a view that the runtime makes, which may have to wait for the
device. So it does that only for a size, a branch or a node that has no form on the GPU.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from occ.abi.signature import MemoryPlan
from occ.codegen.common.memory import Layout
from occ.codegen.common.runtime_calls import address_of, call_runtime
from occ.codegen.common.work import operations_of, shape_of, traffic_of
from occ.codegen.cpu.entry import Entry
from occ.codegen.gpu.shapes.functions import STATUS, LaunchFunctions
from occ.ir import index, mlir
from occ.ir.graph import Check, Compute, Foreign, Graph, Kernel, Node, Update, stages_of
from occ.ir.index import Dim
from occ.ir.mlir import Module, Value
from occ.ir.program import Program
from occ.ir.scalar import Scalar, Tensor
from occ.schedule.gpu.kernels import CPU, schedule_of
from occ.schedule.gpu.placement import why_on_cpu
from occ.schedule.kernels import scheduled
from occ.targets.gpus import GPU

_READS, _WRITES = 1, 2  # as occ/runtime/c/commands.h numbers them
_TOO_LARGE = "these inputs give a tensor of 2^31 elements or more, which is too large for a GPU"


def _device_checks(graph: Graph, gpu: GPU) -> Iterator[Check]:
    """The host makes a check for itself if it can reach the data without waiting."""
    is_busy = not gpu.sharing
    for node in graph.walk():
        if isinstance(node, Check) and is_busy and node.loads and not why_on_cpu(node, gpu):
            yield node
        elif gpu.sharing and "kind" in node.schedule:
            is_busy = node.schedule["kind"] != CPU


class DeviceEntry(Entry):
    def __init__(self, program: Program, module: Module, layout: Layout) -> None:
        super().__init__(program, module, layout, vectorize=True)
        assert program.target.gpu
        self._gpu, self._is_on_host = program.target.gpu, False
        self._device_checks = set(_device_checks(program.graph, self._gpu))
        self._has_status = bool(self._device_checks)
        self._launches = LaunchFunctions(
            module,
            self.names,
            self.target,
            self._has_status,
            lambda: self.message_number(_TOO_LARGE),
        )
        self._on_cpu: dict[tuple[str, str], None] = {}

    @property
    def kernel_count(self) -> int:
        return self.kernels.count + self._launches.count

    def completed(self, plan: MemoryPlan) -> MemoryPlan:
        return replace(super().completed(plan), on_cpu=tuple(self._on_cpu))

    def buffer(self, tensor: Tensor) -> Value:
        buffer = super().buffer(tensor)
        is_hosts = self.places[tensor].kind == "entry"
        return (
            self._view_of(tensor, buffer, _READS) if self._is_on_host and not is_hosts else buffer
        )

    def reserve(self, tensor: Tensor) -> Value:
        was_on_host, self._is_on_host = self._is_on_host, False
        buffer, self._is_on_host = super().reserve(tensor), was_on_host
        if (place := self.places[tensor]).kind == "input":
            call_runtime("occ_write_input", self.context, self.code.index(place.number))
        return self._view_of(tensor, buffer, _WRITES) if was_on_host else buffer

    def copy(self, source: Value, destination: Value, tensor: Tensor) -> None:
        nbytes = self.size(tensor.size * tensor.dtype.itemsize)
        call_runtime(
            "occ_device_copy", self.context, address_of(destination), address_of(source), nbytes
        )

    def evaluate(self, x: Scalar) -> Value:
        if not x.loads:
            return super().evaluate(x)
        with self._on_host():
            return super().evaluate(x)

    def emit_node(self, node: Node) -> None:
        if isinstance(node, Check) and node in self._device_checks:
            self._launch(node, [], [self.code.index(self.message_number(self.message_of(node)))])
        elif isinstance(node, Foreign):
            self._note_on_cpu(node)
            with self._on_host():
                super().emit_node(node)
        else:
            super().emit_node(node)

    def call(self, node: Kernel | Compute | Update, destination: Value) -> None:
        if not node.schedule:  # a copy that the memory plan needs
            node = replace(node, schedule=schedule_of(node, self.target))
        if node.schedule["kind"] != CPU:
            return self._launch(node, [destination], [])
        self._note_on_cpu(node)
        access = _WRITES | _READS * isinstance(node, Update)
        with self._on_host():
            view = self._view_of(node.results[0], destination, access)
            super().call(scheduled(replace(node, schedule={}), self.target), view)

    def _launch(
        self,
        node: Kernel | Compute | Update | Check,
        results: Sequence[Value],
        more: Sequence[Value],
    ) -> None:
        name, outlined = self._launches.function_for(node)
        buffers = [*map(self.buffer, outlined.operands), *results]
        if self._has_status:
            buffers.append(self._view(STATUS, self._memory("occ_device_status")))
        site, work = len(self._launched), list[Dim]([0, 0])
        if not isinstance(node, Check):
            work = [
                index.total([*operations_of(node).values()]),
                traffic_of(node, [*node.reads(), *node.results]),
            ]
        call_runtime("occ_device_site", self.context, *map(self.size, (site, *work)))
        self.traced(
            mlir.call(name, [self.context, *buffers, *map(self.size, outlined.symbols), *more]),
            node,
        )
        self._launched.append(
            (name, node.sources, "1" if isinstance(node, Check) else shape_of(node, self.symbols))
        )

    def _note_on_cpu(self, node: Node) -> None:
        chosen = (
            "a launch would cost more than it saves"
            if self._gpu.sharing
            else "its schedule says so"
        )
        reason = why_on_cpu(node, self._gpu) or chosen
        sources = node.sources or [x for stage in stages_of(node) for x in stage.sources]
        self._on_cpu |= {(source, reason): None for source in sources or ["a copy"]}

    @contextmanager
    def _on_host(self) -> Iterator[None]:
        self._is_on_host = True
        with self.code.scope():
            yield
        self._is_on_host = False
        call_runtime("occ_leave_host", self.context)

    def _view_of(self, tensor: Tensor, buffer: Value, access: int) -> Value:
        nbytes = self.size(tensor.size * tensor.dtype.itemsize)
        memory = self._memory("occ_host_view", address_of(buffer), nbytes, self.code.index(access))
        return self._view(tensor, memory)
