"""Turns each kernel into a function for one GPU thread, which the CPU's emulator calls.

The function takes the thread, the workgroup's memory and a structure of the kernel's arguments. A
barrier becomes a call to `occ_gpu_wait`, after which `suspend-at-barriers` makes it give way.
"""

from occ.codegen.common.runtime_calls import as_bytes, pointer_type, view
from occ.codegen.gpu import air, memory
from occ.codegen.gpu.barriers import is_barrier
from occ.codegen.gpu.building import (
    Index,
    ancestors,
    before,
    convert,
    integer,
    operations,
    refusal,
    replace,
    resolve,
    symbol_name,
)
from occ.codegen.gpu.calls import call, printf
from occ.codegen.gpu.kernels import attributions, gpu_modules, settle_target, workgroup_globals
from occ.codegen.gpu.packing import pack, reinterpret, unpack
from occ.errors import UsageError
from occ.ir import mlir
from occ.ir.mlir import Module, Operation, Value, ir
from occ.ir.program import MODEL, Program

# As occ/runtime/c/gpu_emulator.c numbers them.
_IDS = {"gpu.thread_id": 0, "gpu.block_id": 3, "gpu.grid_dim": 6, "gpu.block_dim": 9}
_DYNAMIC_BYTES = 12
_FOR_WAVEFRONT, _FOR_WORKGROUP = 1, 2
_ALIGNMENT = 64


def _as_index(value: Value) -> Value:
    return convert("arith.index_cast", value, ir.IndexType.get())


class _Kernel:
    """Made while the memory spaces still tell the buffers apart."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        workgroup, self.private = attributions(op)
        self.shared = [[buffer] for buffer in workgroup]
        self.shared += [[use.result for use in ops] for ops in workgroup_globals(op).values()]
        self.offsets = [0]
        for buffer, *_ in self.shared:
            size = memory.byte_size(buffer.type)
            self.offsets.append(self.offsets[-1] + -(-size // _ALIGNMENT) * _ALIGNMENT)

    def define(self, name: str, module: Module) -> None:
        self.name, body, types = name, air.body(self.op), [pointer_type()] * 3
        inputs = list(self.op.attributes["function_type"].value.inputs)
        with ir.InsertionPoint(module.body), self.op.location:
            function = mlir.function(name, types)
        with ir.InsertionPoint(entry := mlir.add_block(function, types)), self.op.location:
            self.thread, shared, arguments = entry.arguments
            self.bytes = as_bytes(shared)
            for old, new in zip(body.arguments, unpack(arguments, inputs)):
                old.replace_all_uses_with(new)
            for buffers, offset in zip(self.shared, self.offsets):
                for old in buffers:
                    old.replace_all_uses_with(view(self.bytes, Index(offset).value, old.type))
            for old in self.private:
                layout = mlir.segments(0, 0)
                old.replace_all_uses_with(
                    mlir.value("memref.alloca", [], old.type, operandSegmentSizes=layout)
                )
        for op in operations(body):
            entry.append(op)
        for block in list(self.op.regions[0].blocks)[1:]:
            block.append_to(function.regions[0])
        for site, op in enumerate(list(mlir.walk(function))):
            if op.name.startswith("gpu."):
                with before(op):
                    values = self._emulate(op, site)
                replace(op, *values)

    def _id(self, which: int) -> Index:
        found = call("occ_gpu_id", self.thread, which, results=[integer(64)]).result
        return Index(_as_index(found))

    def _emulate(self, op: Operation, site: int) -> list[Value]:
        if op.name in _IDS or op.name == "gpu.global_id":
            axis = "xyz".index(str(op.attributes["dimension"])[-2])
            thread, block, _, size = (self._id(first + axis) for first in _IDS.values())
            wanted = self._id(_IDS[op.name] + axis) if op.name in _IDS else block * size + thread
            return [wanted.value]
        if op.name == "gpu.dynamic_shared_memory":
            start, size = Index(self.offsets[-1]), self._id(_DYNAMIC_BYTES)
            return [view(self.bytes, start.value, op.result.type, [size.value])]
        if op.name == "gpu.barrier":
            state = _FOR_WORKGROUP if is_barrier(op) else _FOR_WAVEFRONT
            call("occ_gpu_wait", self.thread, state, site)
        elif op.name == "gpu.return":
            mlir.create("func.return")
        elif op.name == "gpu.printf":
            printf(op.attributes["format"].value, list(op.operands))
        else:
            raise refusal(op, f"{op.name} cannot run on the CPU")
        return []

    def launch(self, op: Operation) -> None:
        waits, *_, cluster, has_bytes, count, _ = op.attributes["operandSegmentSizes"]
        if cluster:
            raise refusal(op, "a launch with clusters cannot run on the CPU")
        rest = list(op.operands)[waits:]
        sizes = [_as_index(x) for x in rest[: 6 + has_bytes]]
        function = next(outer for outer in ancestors(op) if outer.name == "func.func")
        arguments = pack(rest[6 + has_bytes :][:count], air.body(function))
        type_ = ir.FunctionType.get([pointer_type()] * 3, [])
        kernel = mlir.value("func.constant", [], type_, value=ir.FlatSymbolRefAttr.get(self.name))
        pointers = reinterpret(kernel, pointer_type()), arguments
        call("occ_gpu_launch", *pointers, self.offsets[-1], *sizes, *[0] * (not has_bytes))
        tokens = [mlir.value("gpu.wait", list(op.operands)[:waits], x.type) for x in op.results]
        replace(op, *tokens)


def run(program: Program) -> None:
    module = program.module
    if program.target.gpu and program.kind != MODEL:
        raise UsageError("this pass is for a CPU", "--pipeline air, or a CPU as the --target")
    settle_target(program)
    with module.context, ir.Location.unknown():
        kernels = {op: _Kernel(op) for op in mlir.find(module.operation, {"gpu.func"})}
        spaces = dict.fromkeys(range(memory.PRIVATE + 1), memory.GLOBAL)
        memory.renumber_spaces(module.operation, spaces)

        def fresh(name: str) -> str:
            return fresh(f"{name}_") if name in ir.SymbolTable(module.operation) else name

        launches = mlir.find(module.operation, {"gpu.launch_func"})
        targets = [kernels[resolve(op, op.attributes["kernel"])] for op in launches]
        for gpu_module in gpu_modules(module):
            prefix, members = symbol_name(gpu_module), operations(air.body(gpu_module))
            for op in (op for op in members if op not in kernels):
                name = fresh(f"{prefix}.{symbol_name(op)}")
                ir.SymbolTable.replace_all_symbol_uses(symbol_name(op), name, gpu_module)
                ir.SymbolTable.set_symbol_name(op, name)
            for op in members:
                if op in kernels:
                    kernels[op].define(fresh(f"{prefix}.{symbol_name(op)}"), module)
                else:
                    module.body.append(op)
        for op, kernel in zip(launches, targets):
            with before(op):
                kernel.launch(op)
        for gpu_module in gpu_modules(module):
            gpu_module.erase()
