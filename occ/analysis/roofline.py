"""Measures what this machine can do at best: its rates of arithmetic, and how fast it reads."""

import os
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from occ.backend.jit import JITExecutor
from occ.ir.semantics import F32, I32
from occ.targets import TargetArch
from occ.targets.dots import Dot

_TRIAL_SECONDS = 0.01
_TRIALS = 10
_CLOCK_TICK = 1e-6
_MOST_GROWTH = 200  # from one trial to the next, in case the clock is coarse
_BEYOND_CACHES = 512 << 20
_STREAMS = 4  # one stream for each thread does not keep the memory busy
_I64 = ir.IntType(64)

Step = Callable[[ir.IRBuilder, ir.Value, ir.Value, int], ir.Value]


@dataclass(frozen=True)
class Bandwidth:
    bytes: int  # that all the threads together read, over and over
    gb_per_second: float


@dataclass(frozen=True)
class Roofline:
    threads: int
    peak_gflops: Mapping[str, float]  # for kinds of `counters.ARITHMETIC`
    bandwidths: Sequence[Bandwidth]  # from within each core's cache to beyond all caches

    def gb_per_second(self, working_set: float) -> float:
        """An upper bound: the rate of the largest size measured that is no larger."""
        rates = [level.gb_per_second for level in self.bandwidths if level.bytes <= working_set]
        return rates[-1] if rates else self.bandwidths[0].gb_per_second


class _BFloat(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT = _BFloat()  # llvmlite compares such types by identity


def measure_roofline(target: TargetArch, threads: int | None, kinds: Collection[str]) -> Roofline:
    threads = usable_threads(threads)
    peaks = {kind: peak_gflops(target, threads, kind) for kind in dict.fromkeys(["f32", *kinds])}
    sizes = [target.l2_bytes // 4]
    while 8 * sizes[-1] * threads <= _BEYOND_CACHES:
        sizes.append(4 * sizes[-1])
    sizes.append(max(_BEYOND_CACHES // threads, 2 * sizes[-1]))
    arrays = [_aligned_zeros(sizes[-1], target.cache_line) for _ in range(threads)]
    bandwidths = [Bandwidth(size * threads, _read_rate(target, arrays, size)) for size in sizes]
    return Roofline(threads, peaks, bandwidths)


def usable_threads(threads: int | None) -> int:
    """How many threads a model runs on, when it is asked for this many."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return min(threads or cores, cores)


def peak_gflops(target: TargetArch, threads: int, kind: str = "f32") -> float:
    """The rate of multiply-adds, two operations each, on vectors of the target's width."""
    vector, chains, steps = _vector(target), target.vector_registers - 2, 1 << 14
    operations = 2 * vector.count // (2 if kind == "f64" else 1)

    def multiply_add(builder: ir.IRBuilder, total: ir.Value, _: ir.Value, __: int) -> ir.Value:
        zero = builder.load(builder.function.args[0], typ=vector, align=4)
        if dot:
            return _dot_product(builder, dot, total, zero)
        flags = ["contract"] if target.has_fma else []
        return builder.fadd(builder.fmul(total, zero, flags=flags), total, flags=flags)

    dots = target.dots(I32 if kind == "int8" else F32) if kind in ("int8", "bf16") else []
    dot = next(iter(dots), None)
    if dot:
        operations *= dot.group
        vector = ir.VectorType(ir.IntType(32), vector.count) if kind == "int8" else vector
    arrays = [np.zeros(vector.count * chains, np.float32) for _ in range(threads)]
    kernel = _loop(vector, chains, steps, multiply_add)
    return _repeat_rate(kernel, arrays) * steps * chains * operations / 1e9


def _dot_product(builder: ir.IRBuilder, dot: Dot, total: ir.Value, factor: ir.Value) -> ir.Value:
    element = _BFLOAT if dot.total == F32 else ir.IntType(8 * dot.left.itemsize)
    narrow = ir.VectorType(element, dot.vector_bytes // dot.left.itemsize)
    operands = [total] * dot.accumulates + [builder.bitcast(x, narrow) for x in (total, factor)]
    # At best, a widening instruction's results are added in 16 bits for a long run.
    sums = ir.VectorType(ir.IntType(16), dot.vector_bytes // 2) if dot.widening else total.type
    signature = ir.FunctionType(sums, [operand.type for operand in operands])
    function = builder.module.globals.get(dot.intrinsic) or ir.Function(
        builder.module, signature, dot.intrinsic
    )
    result = builder.call(function, operands)
    if dot.accumulates:
        return result
    return builder.bitcast(builder.add(builder.bitcast(total, sums), result), total.type)


def _read_rate(target: TargetArch, arrays: Sequence[np.ndarray], nbytes: int) -> float:
    """In GB/s, when each thread reads the first `nbytes` of its array over and over."""
    vector, chains = _vector(target), 2 * _STREAMS
    steps = nbytes // (4 * vector.count * chains)

    def read(builder: ir.IRBuilder, total: ir.Value, step: ir.Value, chain: int) -> ir.Value:
        stream, half = divmod(chain, 2)
        position = builder.add(builder.add(step, step), _I64(2 * steps * stream + half))
        address = builder.gep(builder.function.args[0], [position], source_etype=vector)
        return builder.fadd(total, builder.load(address, typ=vector, align=4))

    kernel = _loop(vector, chains, steps, read)
    return _repeat_rate(kernel, arrays) * steps * chains * vector.count * 4 / 1e9


def _vector(target: TargetArch) -> ir.VectorType:
    # Cores with wider SVE vectors have as many more NEON units.
    return ir.VectorType(
        ir.FloatType(), 4 if target.arch == "aarch64" else target.vector_bytes // 4
    )


def _aligned_zeros(nbytes: int, alignment: int) -> np.ndarray:
    memory = np.full(nbytes + alignment, 0, np.uint8)  # written, or all would be one shared page
    return memory[-memory.ctypes.data % alignment :]


def _loop(vector: ir.VectorType, chains: int, steps: int, advance: Step) -> JITExecutor:
    """`kernel(data, repeats)`: advances independent chains of vectors, from and back to `data`."""
    module = ir.Module()
    signature = ir.FunctionType(ir.VoidType(), [ir.PointerType(), _I64])
    function = ir.Function(module, signature, "kernel")
    data, repeats = function.args
    entry, outer, inner, again, end = (function.append_basic_block() for _ in range(5))
    builder = ir.IRBuilder(entry)
    builder.branch(outer)

    builder.position_at_end(outer)
    repeat = builder.phi(_I64)
    homes = [builder.gep(data, [_I64(chain)], source_etype=vector) for chain in range(chains)]
    starts = [builder.load(home, typ=vector, align=4) for home in homes]
    builder.branch(inner)

    builder.position_at_end(inner)
    step, totals = builder.phi(_I64), [builder.phi(vector) for _ in range(chains)]
    results = [advance(builder, total, step, chain) for chain, total in enumerate(totals)]
    next_step = builder.add(step, _I64(1))
    for phi, first, later in zip([step, *totals], [_I64(0), *starts], [next_step, *results]):
        phi.add_incoming(first, outer)
        phi.add_incoming(later, inner)
    builder.cbranch(builder.icmp_signed("<", next_step, _I64(steps)), inner, again)

    builder.position_at_end(again)
    for result, home in zip(results, homes):
        builder.store(result, home, align=4)
    next_repeat = builder.add(repeat, _I64(1))
    repeat.add_incoming(_I64(0), entry)
    repeat.add_incoming(next_repeat, again)
    builder.cbranch(builder.icmp_signed("<", next_repeat, repeats), outer, end)
    ir.IRBuilder(end).ret_void()
    return JITExecutor(str(module))


def _repeat_rate(kernel: JITExecutor, arrays: Sequence[np.ndarray]) -> float:
    """Repeats per second in a good trial, over all threads: one for each array.

    Threads are timed by their CPU time, so that being preempted does not lower the rate.
    The very best trial is passed over, since its threads may have taken turns.
    """
    together = threading.Barrier(len(arrays))

    def work(array: np.ndarray, repeats: int) -> float:
        together.wait()
        start = time.thread_time()
        kernel.execute("kernel", array, repeats)
        return repeats / max(time.thread_time() - start, _CLOCK_TICK)

    kernel.execute("kernel", arrays[0], 1)
    rates, repeats = [], 1
    with ThreadPoolExecutor(len(arrays)) as pool:
        for _ in range(_TRIALS):
            rates.append(sum(pool.map(work, arrays, [repeats] * len(arrays))))
            repeats = min(int(rates[-1] / len(arrays) * _TRIAL_SECONDS) + 1, _MOST_GROWTH * repeats)
    return float(np.percentile(rates, 75))
