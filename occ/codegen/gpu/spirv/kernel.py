"""Rewrites a kernel's arguments, memory and collective operations in the spirv dialect."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace as changed
from itertools import count

from torch_mlir.dialects.arith import AtomicRMWKind

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.arguments import from_word, sizes_and_strides
from occ.codegen.gpu.building import (
    Index,
    before,
    convert,
    integer,
    number,
    refusal,
    replace,
    symbol_name,
    when,
)
from occ.codegen.gpu.kernels import attributions
from occ.codegen.gpu.spirv import matrices
from occ.codegen.gpu.spirv.buffers import GLOBAL, PRIVATE, WORKGROUP, Buffer, pointer_to
from occ.ir import mlir
from occ.ir.mlir import Operation, Type, Value, ir

_DIRECT_WORDS = 16  # as occ/runtime/c/vulkan_device.h has it
_ALIASES = ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
_ATOMICS = {"addi": "IAdd", "andi": "And", "ori": "Or", "xori": "Xor", "assign": "Exchange"}
_ATOMICS |= {"maxs": "SMax", "maxu": "UMax", "mins": "SMin", "minu": "UMin"}
_SUBGROUP_OPS = {"gpu.shuffle", "gpu.subgroup_id"}


def rewrite_kernel(kernel: Operation, is_model: bool) -> None:
    if "known_block_size" not in kernel.attributes:
        raise refusal(kernel, "on Vulkan, a workgroup's size must be a constant")
    _Kernel(kernel, is_model).rewrite()
    sizes = list(kernel.attributes["known_block_size"])
    abi = f"#spirv.entry_point_abi<workgroup_size = {sizes}>"
    kernel.attributes["spirv.entry_point_abi"] = ir.Attribute.parse(abi)


class _Kernel:
    def __init__(self, op: Operation, is_model: bool) -> None:
        self._op, self._is_model, self._body = op, is_model, air.body(op)
        self._buffers: dict[Value, Buffer] = {}
        self._globals: dict[str, Buffer] = {}
        self._serial, self._spent = count(), list[Operation]()

    def rewrite(self) -> None:
        ops = list(mlir.walk(self._op))
        self._start = ir.InsertionPoint(ops[0])
        self._numbers_by_subgroup = any(op.name in _SUBGROUP_OPS for op in ops)
        with self._start, self._op.location:
            self._take_arguments()
        matrices.retype(ops)
        for op in ops:
            with before(op):
                self._rewrite(op)
        for op in reversed(self._spent):
            op.erase()
        while len(self._body.arguments):
            self._body.erase_argument(0)
        attributes = self._op.attributes
        attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get([], []))
        for name in {"workgroup_attributions", "arg_attrs"}.intersection(x for x in attributes):
            del attributes[name]

    def _take_arguments(self) -> None:
        workgroup, private = attributions(self._op)
        parameters = list(self._body.arguments)[
            : len(self._op.attributes["function_type"].value.inputs)
        ]
        unknown = [
            sizes_and_strides(x.type).count(None)
            if memory.is_memref(x) and not self._is_model
            else 0
            for x in parameters
        ]
        words = self._words(len(parameters) + sum(unknown) + (not self._is_model))
        if not self._is_model:  # as occ/runtime/c/gpu_vulkan.c passes it
            self._failed = Buffer(next(words), GLOBAL, integer(32), False)
        for value in parameters:
            if not memory.is_memref(value):
                value.replace_all_uses_with(from_word(next(words), value.type))
                continue
            address, rank = next(words), value.type.rank
            numbers = [
                Index(
                    x
                    if x is not None
                    else 0
                    if self._is_model
                    else from_word(next(words), ir.IndexType.get())
                )
                for x in sizes_and_strides(value.type)
            ]
            element = self._element_of(value)
            self._buffers[value] = Buffer(
                address, GLOBAL, element, not self._is_model, numbers[:rank], numbers[rank:]
            )
        for value in *workgroup, *private:
            self._buffers[value] = self._variable(
                value, WORKGROUP if value in workgroup else PRIVATE
            )

    def _words(self, total: int) -> Iterator[Value]:
        """Push constants hold the first. If they cannot hold all, their last points to the rest."""
        direct, word = min(total, _DIRECT_WORDS), integer(64)
        fields = ", ".join(f"i64 [{8 * k}]" for k in range(direct))
        block = self._global(f"!spirv.struct<({fields}), Block>", "PushConstant")
        values = []
        for k in range(direct):
            field = mlir.value(
                "spirv.Constant", [], integer(32), value=ir.IntegerAttr.get(integer(32), k)
            )
            place = mlir.value(
                "spirv.AccessChain", [block, field], pointer_to(word, "PushConstant")
            )
            values.append(mlir.value("spirv.Load", [place], word))
        if total > direct:
            values += Buffer(values.pop(), GLOBAL, word, False).load(total - len(values), 8)
        yield from values

    def _global(self, pointee: str, storage: str) -> Value:
        name, type_ = f"{symbol_name(self._op)}_{next(self._serial)}", pointer_to(pointee, storage)
        with ir.InsertionPoint(self._op):
            mlir.create(
                "spirv.GlobalVariable",
                sym_name=ir.StringAttr.get(name),
                type=ir.TypeAttr.get(type_),
            )
        return mlir.value(
            "spirv.mlir.addressof", [], type_, variable=ir.FlatSymbolRefAttr.get(name)
        )

    def _element_of(self, value: Value) -> Type:
        element = value.type.element_type
        element = integer(64) if isinstance(element, ir.IndexType) else element
        is_plain = isinstance(element, ir.F16Type | ir.F32Type | ir.F64Type) or (
            isinstance(element, ir.IntegerType) and element.width in (8, 16, 32, 64)
        )
        if not is_plain:
            raise refusal(self._op, f"on Vulkan, a buffer cannot hold {element}")
        return element

    def _variable(self, value: Value, storage: str) -> Buffer:
        if not value.type.has_static_shape:
            raise refusal(self._op, "on Vulkan, workgroup and private memory need a static shape")
        element, rank = self._element_of(value), value.type.rank
        array = f"!spirv.array<{max(math.prod(value.type.shape), 1)} x {element}>"
        with self._start:
            if storage == WORKGROUP:
                root = self._global(array, storage)
            else:
                kind = ir.Attribute.parse("#spirv.storage_class<Function>")
                root = mlir.value(
                    "spirv.Variable", [], pointer_to(array, storage), storage_class=kind
                )
        numbers = [Index(x or 0) for x in sizes_and_strides(value.type)]
        return Buffer(root, storage, element, storage == WORKGROUP, numbers[:rank], numbers[rank:])

    def _rewrite(self, op: Operation) -> None:
        values = list(op.operands)
        if op.name.startswith("gpu.subgroup_mma"):
            replace(op, *matrices.rewritten(op, self._buffers))
        elif op.name in ("memref.load", "vector.load"):
            self._load(op, self._buffers[values[0]].at(values[1:]))
        elif op.name in ("memref.store", "vector.store"):
            buffer = self._buffers[values[1]].at(values[2:])
            stored = [convert("arith.index_cast", x, buffer.element) for x in _elements(values[0])]
            buffer.store(stored, _alignment(op))
            op.erase()
        elif op.name == "memref.atomic_rmw":
            self._atomic(op, values[0], self._buffers[values[1]].at(values[2:]))
        elif op.name == "ub.poison":
            op.result.replace_all_uses_with(_zero(op.result.type))
        elif op.name == "cf.assert":
            with when(mlir.value("arith.xori", [values[0], number(1, 1)], integer(1))):
                self._failed.store([number(1, 32)], 0)
            op.erase()
        elif any(map(memory.is_memref, (*values, *op.results))):
            self._describe(op)
        elif op.name == "gpu.barrier":
            self._barrier(op)
        elif op.name == "gpu.shuffle":
            self._shuffle(op)
        elif op.name == "gpu.thread_id" and self._numbers_by_subgroup:
            # Nothing else promises that neighbouring threads are in one subgroup.
            names = ("gpu.subgroup_id", "gpu.subgroup_size", "gpu.lane_id")
            subgroup, size, lane = (Index(mlir.value(x, [], ir.IndexType.get())) for x in names)
            replace(op, (subgroup * size + lane).value)
        elif op.name == "scf.for" and "loop_annotation" in op.attributes:
            del op.attributes["loop_annotation"]
            op.attributes["spirv.loop_control"] = ir.Attribute.parse("#spirv.loop_control<Unroll>")

    def _load(self, op: Operation, buffer: Buffer) -> None:
        if op.name == "memref.load":
            return replace(op, convert("arith.index_cast", buffer.load(1, 0)[0], op.result.type))
        values = buffer.load(math.prod(op.result.type.shape), _alignment(op))
        replace(op, mlir.value("vector.from_elements", values, op.result.type))

    def _atomic(self, op: Operation, value: Value, buffer: Buffer) -> None:
        kind = AtomicRMWKind(op.attributes["kind"].value).name
        if kind not in _ATOMICS or value.type != integer(32):
            raise refusal(
                op, f"on Vulkan, an atomic operation is one of {', '.join(_ATOMICS)} on i32"
            )
        scope = "QueueFamily" if buffer.storage == GLOBAL else "Workgroup"
        result = mlir.value(
            f"spirv.Atomic{_ATOMICS[kind]}",
            [buffer.pointer(), value],
            value.type,
            memory_scope=ir.Attribute.parse(f"#spirv.scope<{scope}>"),
            semantics=ir.Attribute.parse("#spirv.memory_semantics<None>"),
        )
        replace(op, result)

    def _describe(self, op: Operation) -> None:
        """Follows a view of a buffer, or answers a question about one."""
        source = self._buffers.get(op.operands[0]) if len(op.operands) else None
        if op.name == "memref.alloca":
            self._buffers[op.result] = self._variable(op.result, PRIVATE)
        elif op.name == "memref.get_global" and memory.space_of(op.result.type) == memory.WORKGROUP:
            if (name := op.attributes["name"].value) not in self._globals:
                self._globals[name] = self._variable(op.result, WORKGROUP)
            self._buffers[op.result] = self._globals[name]
        elif source and op.name in _ALIASES:
            self._buffers[op.result] = source
        elif (
            source
            and op.name == "memref.dim"
            and not self._is_model
            and (axis := Index.of(op.operands[1]).constant) is not None
        ):
            op.result.replace_all_uses_with(source.sizes[axis].value)
        elif source and op.name == "memref.extract_strided_metadata":
            self._buffers[op.results[0]] = source
            for old, new in zip(op.results[1:], (source.offset, *source.sizes, *source.strides)):
                old.replace_all_uses_with(new.value)
        elif source and op.name == "memref.reinterpret_cast":
            given = iter(list(op.operands)[1:])
            (offset,), sizes, strides = (
                [
                    Index(next(given) if x == mlir.DYNAMIC else x)
                    for x in op.attributes[f"static_{name}"]
                ]
                for name in ("offsets", "sizes", "strides")
            )
            self._buffers[op.result] = changed(source, offset=offset, sizes=sizes, strides=strides)
        else:
            raise refusal(op, f"{op.name} on a memref cannot be compiled for Vulkan")
        self._spent.append(op)

    def _barrier(self, op: Operation) -> None:
        scope = ir.Attribute.parse("#spirv.scope<Workgroup>")
        kinds = "WorkgroupMemory" if self._is_model else "WorkgroupMemory|UniformMemory"
        order = ir.Attribute.parse(
            f"#spirv.memory_semantics<AcquireRelease|MakeAvailable|MakeVisible|{kinds}>"
        )
        mlir.create(
            "spirv.ControlBarrier",
            execution_scope=scope,
            memory_scope=scope,
            memory_semantics=order,
        )
        op.erase()

    def _shuffle(self, op: Operation) -> None:
        value, offset, _ = op.operands
        if "xor" not in str(op.attributes["mode"]) or any(True for _ in op.results[1].uses):
            raise refusal(op, "on Vulkan, a model's shuffle must be an xor that is always valid")
        scope = ir.Attribute.parse("#spirv.scope<Subgroup>")
        name = "spirv.GroupNonUniformShuffleXor"
        replace(op, mlir.value(name, [value, offset], value.type, execution_scope=scope))


def _zero(type_: Type) -> Value:
    element = type_.element_type if isinstance(type_, ir.VectorType) else type_
    zero = (ir.FloatAttr if isinstance(element, ir.FloatType) else ir.IntegerAttr).get(element, 0)
    value = zero if element == type_ else ir.DenseElementsAttr.get_splat(type_, zero)
    return mlir.value("arith.constant", [], type_, value=value)


def _alignment(op: Operation) -> int:
    return op.attributes["alignment"].value if "alignment" in op.attributes else 0


def _elements(value: Value) -> Sequence[Value]:
    if not isinstance(value.type, ir.VectorType):
        return [value]
    types = [value.type.element_type] * math.prod(value.type.shape)
    return list(mlir.create("vector.to_elements", [value], types).results)
