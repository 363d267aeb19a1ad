"""The targets that kernels are tested for, and how the code for each is run.

The host takes every case and the others a share. ARM64 code runs under qemu, and NEON takes all
if OCC_FULL_SUITE is set. OCC_TEST_MACHINES=haswell,neoverse-v1 gives every case to just those.
"""

import ctypes
import mmap
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import pytest

import occ
from occ.targets import TargetArch, tables
from support.emulators import run_under_qemu
from support.tools import context_on, tool

_libc = ctypes.CDLL(None)


def guarded(array):
    """A read-only copy that ends where memory does, so a store or a read past it faults."""
    size = array.nbytes + -array.nbytes % mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    copy = pages[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[...] = array
    for start, length, rights in (0, size, mmap.PROT_READ), (size, mmap.PAGESIZE, 0):
        address = ctypes.c_void_p(pages.ctypes.data + start)
        assert _libc.mprotect(address, ctypes.c_size_t(length), rights) == 0
    return copy


@dataclass(frozen=True)
class Machine:
    target: TargetArch
    part: slice | None = None
    precision: str | None = None
    quantize: str | None = None

    def share(self, cases):
        return cases[self.part or slice(None)] or cases[-1:]

    def compiler(self, pipeline):
        return occ.CPUCompiler(
            self.target, pipeline, precision=self.precision, quantize=self.quantize
        )

    def compile(self, model, pipeline="default"):
        """A function from feeds to outputs, which checks that threads change none of the bits."""
        compiled = self.compiler(pipeline).jit(model, threads=1)

        def run(feeds):
            feeds = {spec.name: guarded(feeds[spec.name]) for spec in compiled.signature.inputs}
            results = compiled.run(feeds)
            for threads in 2, 3, 7:
                again = context_on(compiled, threads).run([*feeds.values()])
                for (name, first), second in zip(results.items(), again):
                    assert first.tobytes() == second.tobytes(), f"{name} on {threads} threads"
            return results

        return run


class EmulatedMachine(Machine):
    def compile(self, model, pipeline="default"):
        tool("qemu-aarch64")
        folder = tempfile.TemporaryDirectory()
        onnx.save(model, source := Path(folder.name, "model.onnx"))
        self.compiler(pipeline).compile(source, source.with_suffix(".so"))
        return lambda feeds: run_under_qemu(Path(folder.name, "model.so"), feeds)


def machine_for(cpu):
    """Skips the test if this machine can neither run nor emulate the CPU."""
    if (machine := _runnable(cpu)) is None:
        pytest.skip(f"this machine cannot run code for {cpu}")
    return machine


def _runnable(cpu):
    target, host = TargetArch.named(f"{cpu}:{HOST.target.os}"), HOST.target
    if (
        target.arch == host.arch
        and target.features <= host.features
        and "sve" not in target.features
    ):
        return Machine(target)
    return EmulatedMachine(replace(target, os="linux")) if target.arch == "aarch64" else None


def _with_tiles_of(cpu, **changes):
    """LLVM legalises vectors of any width, so a CPU's tiles run where its instructions cannot."""
    fields = "vector_bytes", "vector_registers", "tile_rows", "tile_vectors", "block_rows"
    tiles = {field: getattr(TargetArch.named(cpu), field) for field in fields}
    machine = _runnable(cpu) or Machine(replace(HOST.target, **tiles))
    return Machine(replace(machine.target, **changes))


HOST = Machine(TargetArch.detect_host())
_OTHERS = {
    "tiny-caches": _with_tiles_of("haswell", l1_bytes=2048, l2_bytes=16384),
    "neoverse-n1": _runnable("neoverse-n1"),
    "neoverse-v1": _runnable("neoverse-v1"),
    "no-fma": _runnable("x86-64-v2"),
    "avx512-tiles": None if HOST.target.vector_bytes == 64 else _with_tiles_of("x86-64-v4"),
}
_SHARES = 7

NAMED_MACHINES = list(filter(None, os.environ.get("OCC_TEST_MACHINES", "").split(",")))
if NAMED_MACHINES:
    _cpus = [name for name in NAMED_MACHINES if name in (*_OTHERS, "host", *tables.cpus())]
    MACHINES = {name: _OTHERS.get(name) or _runnable(name) for name in _cpus}
else:
    _whole = ("neoverse-n1",) if os.environ.get("OCC_FULL_SUITE") else ()
    MACHINES = {"host": HOST} | {
        name: machine if name in _whole else replace(machine, part=slice(k, None, _SHARES))
        for k, (name, machine) in enumerate(_OTHERS.items())
        if machine
    }

on_each_machine = pytest.mark.parametrize("machine", MACHINES.values(), ids=list(MACHINES))
