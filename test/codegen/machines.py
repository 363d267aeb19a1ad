"""The targets that kernels are tested for, and how the code for each is run.

LLVM legalises vectors of any width, so the tiles of AVX-512 and NEON run on any host. By default
the host takes every case and the others a share. OCC_TEST_MACHINES lists machines that take every
case instead: those below, or ARM64 Linux targets such as neoverse-n1, which run under qemu.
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
from backend.emulators import run_under_qemu

import occ
from occ.runtime.context import Context
from occ.targets import TargetArch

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

    def share(self, cases):
        return cases[self.part or slice(None)] or cases[-1:]

    def compile(self, model, pipeline="default"):
        """A function from feeds to outputs, which checks that threads change none of the bits."""
        compiled = occ.CPUCompiler(self.target, pipeline).jit(model, threads=1)

        def run(feeds):
            feeds = {spec.name: guarded(feeds[spec.name]) for spec in compiled.signature.inputs}
            results = compiled.run(feeds)
            for threads in 2, 3:
                again = Context(compiled._api, compiled.signature, threads).run([*feeds.values()])
                for (name, first), second in zip(results.items(), again):
                    assert first.tobytes() == second.tobytes(), f"{name} on {threads} threads"
            return results

        return run


class EmulatedMachine(Machine):
    def compile(self, model, pipeline="default"):
        folder = tempfile.TemporaryDirectory()
        onnx.save(model, source := Path(folder.name, "model.onnx"))
        occ.CPUCompiler(self.target, pipeline).compile(source, source.with_suffix(".so"))
        return lambda feeds: run_under_qemu(Path(folder.name, "model.so"), feeds)


def _with_tiles_of(cpu, **changes):
    fields = "vector_bytes", "vector_registers", "tile_rows", "tile_vectors"
    tiles = {field: getattr(TargetArch.named(cpu), field) for field in fields}
    return replace(HOST.target, **tiles, **changes)


HOST = Machine(TargetArch.detect_host())
_OTHERS = {
    "avx512-tiles": _with_tiles_of("x86-64-v4"),
    "neon-tiles": _with_tiles_of("apple-m1"),
    "tiny-caches": _with_tiles_of("haswell", l1_bytes=2048, l2_bytes=16384),
}
if HOST.target.arch == "x86_64":
    _OTHERS["no-fma"] = TargetArch.named(f"x86-64-v2:{HOST.target.os}")
_SHARES = 7


def _named(name):
    if name == "host":
        return HOST
    return Machine(_OTHERS[name]) if name in _OTHERS else EmulatedMachine(TargetArch.named(name))


if _names := os.environ.get("OCC_TEST_MACHINES"):
    MACHINES = {name: _named(name) for name in _names.split(",")}
else:
    MACHINES = {"host": HOST} | {
        name: Machine(target, slice(k, None, _SHARES))
        for k, (name, target) in enumerate(_OTHERS.items())
    }

on_each_machine = pytest.mark.parametrize("machine", MACHINES.values(), ids=list(MACHINES))
