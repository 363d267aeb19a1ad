"""Spells reductions as shuffles, and shuffles as something that the target has.

A shuffle goes through workgroup memory where the hardware cannot do it: on the CPU, on Vulkan, and
across the two warps that make up a 64-lane wavefront on NVIDIA.
"""

from collections.abc import Callable
from functools import partial

from occ.codegen.gpu import air, memory
from occ.codegen.gpu.barriers import LANES, barrier, is_barrier
from occ.codegen.gpu.building import (
    Index,
    ancestors,
    before,
    constant_of,
    convert,
    index_cast,
    integer,
    intrinsic,
    load,
    move_operations,
    number,
    operations,
    refusal,
    replace,
    store,
    thread_count,
    thread_number,
    when,
)
from occ.codegen.gpu.kernels import kernel_of, known_threads
from occ.codegen.gpu.uniformity import Uniformity
from occ.codegen.gpu.workgroup import add_attribution
from occ.ir import mlir
from occ.ir.mlir import Operation, Type, Value, ir
from occ.ir.program import Program
from occ.targets.gpus import GPU, MAX_THREADS

Combine = Callable[[Value, Value], Value]

_WORD = 32  # the bits that one shuffle moves
_NAMED_BARRIERS = 15  # NVIDIA's, besides the workgroup's own


def _keyword(attribute: ir.Attribute) -> str:
    """`add`, of `#gpu<all_reduce_op add>`."""
    return str(attribute).rstrip(">").split()[-1]


def _combine(op: Operation, a: Value, b: Value) -> Value:
    if "op" in op.attributes:
        kind = _keyword(op.attributes["op"])
        is_float = isinstance(a.type, ir.FloatType)
        suffix = ("f" if is_float else "i") * (kind in ("add", "mul", "and", "or", "xor"))
        return mlir.value(f"arith.{kind}{suffix}", [a, b], a.type)
    if len(op.regions[0].blocks) > 1:
        raise refusal(op, "the body of a gpu.all_reduce must be one block")
    copy = op.clone(ip=False).operation
    *ops, end = operations(body := air.body(copy))
    for argument, value in zip(body.arguments, (a, b)):
        argument.replace_all_uses_with(value)
    move_operations(ops, ir.InsertionPoint.current)
    result = end.operands[0]
    copy.erase()
    return result


def _select(condition: Value, a: Value, b: Value) -> Value:
    return mlir.value("arith.select", [condition, a, b], a.type)


def _native_shuffle(mode: str, word: Value, offset: Value, width: Value) -> Operation:
    kind = ir.Attribute.parse(f"#gpu<shuffle_mode {mode}>")
    return mlir.create("gpu.shuffle", [word, offset, width], [word.type, integer(1)], mode=kind)


class _Wavefront:
    """Emits what stands for one operation."""

    def __init__(self, op: Operation, gpu: GPU | None, buffers: dict, is_emulated: bool) -> None:
        self.op, self.gpu, self.buffers = op, None if is_emulated else gpu, buffers
        self.lanes = (gpu and LANES not in op.attributes and gpu.lanes) or air.WAVEFRONT_LANES
        self.thread = thread_number()
        self.lane = self.thread % self.lanes

    def wait(self) -> None:
        if self.gpu is None or self.gpu.lanes == self.lanes:
            barrier("subgroup")
            return
        if self.gpu.lanes is None:
            barrier()  # the device's subgroups may be of any size, so the whole workgroup waits
            return
        if (known_threads(kernel_of(self.op)) or MAX_THREADS) > _NAMED_BARRIERS * self.lanes:
            cause = f"{self.gpu.name} can keep at most {_NAMED_BARRIERS} wavefronts of 64 in step"
            raise refusal(self.op, cause, "a smaller herd")
        which = index_cast((self.thread // self.lanes + 1).value, integer(32))
        intrinsic("llvm.nvvm.barrier.cta.sync.count", [which, number(self.lanes, 32)], [])

    def shuffle(self, mode: str, value: Value, offset: Index, width: Index) -> tuple[Value, Value]:
        """Within each group of `width` lanes. Also returns whether there was such a lane."""
        own = self.lane % width
        other = {"xor": own ^ offset, "up": own - offset, "down": own + offset, "idx": offset}[mode]
        is_valid = other.is_below(width)
        source = self.lane - own + Index(_select(is_valid, other.value, own.value))
        return self._by_words(value, partial(self._fetch, source, width)), is_valid

    def reduce(self, value: Value, combine: Combine, size: int, stride: int = 1) -> Value:
        """A cluster's first lane gathers the result, and so a wavefront need not be full."""
        width, threads = Index(size * stride), thread_count()
        for step in (stride << n for n in range(size.bit_length() - 1)):
            other, _ = self.shuffle("xor", value, Index(step), width)
            value = _select((self.thread ^ step).is_below(threads), combine(value, other), value)
        return self.shuffle("idx", value, self.lane % stride, width)[0]

    def reduce_workgroup(self, value: Value, combine: Combine) -> Value:
        most = -(-(known_threads(kernel_of(self.op)) or MAX_THREADS) // self.lanes)
        partials, threads = self._buffer(value.type, most), thread_count()
        value = self.reduce(value, combine, self.lanes)
        with when(self.lane.equals(0)):
            store(value, partials, self.thread // self.lanes)
        barrier()
        total = load(partials, Index(0))
        for wavefront in range(1, most):
            exists = Index(wavefront * self.lanes).is_below(threads)
            total = _select(exists, combine(total, load(partials, Index(wavefront))), total)
        barrier()
        return total

    def _fetch(self, source: Index, width: Index, word: Value) -> Value:
        gpu, i32 = self.gpu, integer(32)
        if gpu and gpu.runtime == "HIP":
            lane = index_cast(source.value, i32)
            return _native_shuffle("idx", word, lane, number(self.lanes, 32)).results[0]
        if gpu and gpu.lanes and (width.constant or self.lanes) <= gpu.lanes:
            spare, first = Index(gpu.lanes) - width, self.lane % gpu.lanes // width * width
            members = number(-1, 32)
            for shift, bits in ("arith.shrui", spare), ("arith.shli", first):
                members = mlir.value(shift, [members, index_cast(bits.value, i32)], i32)
            operands = [members, word, index_cast((source % gpu.lanes).value, i32), number(31, 32)]
            return intrinsic("llvm.nvvm.shfl.sync.idx.i32", operands, [i32]).result
        threads = known_threads(kernel_of(self.op)) or MAX_THREADS
        exchange = self._buffer(i32, -(-threads // self.lanes) * self.lanes)
        store(word, exchange, self.thread)
        self.wait()
        fetched = load(exchange, self.thread - self.lane + source)
        self.wait()
        return fetched

    def _by_words(self, value: Value, move: Callable[[Value], Value]) -> Value:
        if not isinstance(type_ := value.type, ir.IntegerType | ir.FloatType):
            raise refusal(self.op, f"{self.op.name} of a {type_} is not supported")
        words = -(-type_.width // _WORD)
        bits = convert(
            "arith.extui",
            convert("arith.bitcast", value, integer(type_.width)),
            integer(words * _WORD),
        )
        if words > 1:
            whole, bits = bits, number(0, words * _WORD)
            for shift in (number(k * _WORD, words * _WORD) for k in range(words)):
                part = convert(
                    "arith.trunci",
                    mlir.value("arith.shrui", [whole, shift], bits.type),
                    integer(_WORD),
                )
                part = convert("arith.extui", move(part), bits.type)
                bits = mlir.value(
                    "arith.ori",
                    [bits, mlir.value("arith.shli", [part, shift], bits.type)],
                    bits.type,
                )
        else:
            bits = move(bits)
        return convert("arith.bitcast", convert("arith.trunci", bits, integer(type_.width)), type_)

    def _buffer(self, element: Type, size: int) -> Value:
        kernel = kernel_of(self.op)
        type_ = memory.in_space(ir.MemRefType.get([size], element), memory.WORKGROUP)
        if (kernel, type_) not in self.buffers:
            self.buffers[kernel, type_] = add_attribution(kernel, type_)
        return self.buffers[kernel, type_]


def _expand(op: Operation, wavefront: _Wavefront) -> list[Value]:
    if op.name == "gpu.barrier":
        wavefront.wait()
        return []
    if op.name == "gpu.shuffle":
        value, *numbers = op.operands
        offset, width = (
            Index(index_cast(x, ir.IndexType.get()) if constant_of(x) is None else constant_of(x))
            for x in numbers
        )
        if width.constant is not None and not 0 < width.constant <= wavefront.lanes:
            raise refusal(op, f"a shuffle's width must be from 1 to {wavefront.lanes} here")
        return list(wavefront.shuffle(_keyword(op.attributes["mode"]), value, offset, width))
    if op.name == "gpu.all_reduce":
        return [wavefront.reduce_workgroup(op.operands[0], partial(_combine, op))]
    if op.name == "gpu.subgroup_reduce":
        stride, key = op.attributes["cluster_stride"].value, "cluster_size"
        size = op.attributes[key].value if key in op.attributes else wavefront.lanes
        if size * stride > wavefront.lanes:
            raise refusal(op, f"a cluster must fit in {wavefront.lanes} lanes here")
        return [wavefront.reduce(op.operands[0], partial(_combine, op), size, stride)]
    ids = {
        "gpu.lane_id": wavefront.lane,
        "gpu.subgroup_id": wavefront.thread // wavefront.lanes,
        "gpu.subgroup_size": Index(wavefront.lanes),
        "gpu.num_subgroups": (thread_count() + (wavefront.lanes - 1)) // wavefront.lanes,
    }
    return [ids[op.name].value]


def _check_all_take_part(kernel: Operation) -> None:
    ops = mlir.find(kernel, {"gpu.barrier", "gpu.shuffle", "gpu.subgroup_reduce"})
    ops = [op for op in ops if not is_barrier(op)]
    uniformity = Uniformity(kernel)
    for op in ops:
        if not all(map(uniformity.agrees, ancestors(op))):
            cause = "a wavefront's lanes meet here, and on Vulkan the whole workgroup must then"
            raise refusal(op, f"{cause} come too", "herds of one size, and no branch around this")


def run(program: Program, *, emulated: bool = False) -> None:
    """If the kernels are to be `emulated`, a subgroup has the GPU's size but not its shuffles."""
    module, buffers = program.module, dict[tuple[Operation, Type], Value]()
    with module.context, ir.Location.unknown():
        if (gpu := program.target.gpu) and gpu.lanes is None:
            for kernel in mlir.find(module.operation, {"gpu.func"}):
                _check_all_take_part(kernel)
        for op in mlir.find(
            module.operation, {"gpu.barrier", *air.WAVEFRONT_OPS, "gpu.all_reduce"}
        ):
            if not is_barrier(op):
                with before(op):
                    values = _expand(op, _Wavefront(op, program.target.gpu, buffers, emulated))
                replace(op, *values)
