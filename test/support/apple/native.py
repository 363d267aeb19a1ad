"""Puts the stand-ins where a library for this machine's own CPU finds a Mac's frameworks.

That is far quicker than the emulator, and so suits whole models.
"""

import ctypes
import importlib
import itertools
import os
import platform
import struct
import tempfile
import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import occ
from occ.targets import TargetArch
from support.apple import core_ml, metal  # noqa: F401 (for their classes)
from support.apple.objc import System
from support.apple.shaders import threads_library
from support.children import in_child
from support.gpus import Gpu
from support.stand_in_driver import shared_library
from support.tools import need_linux

FUNCTIONS = (
    *("objc_msgSend", "objc_getClass", "sel_registerName", "objc_retain", "objc_release"),
    *("objc_autorelease", "objc_autoreleasePoolPush", "objc_autoreleasePoolPop"),
    *("MTLCreateSystemDefaultDevice", "MLAllComputeDevices"),
)
FRAMEWORKS = [
    f"/System/Library/Frameworks/{x}.framework/{x}" for x in ("Metal", "CoreGraphics", "CoreML")
]
LIBRARIES = ["/usr/lib/libobjc.A.dylib", *FRAMEWORKS]
_WORDS = 12
# On x86-64 this returns the same bits as an integer and as a double.
_SOURCE = f"""
typedef struct {{ long word; double number; }} both;
long (*serve)(int function, const long *words);
#define FORWARD(number, name) both name({", ".join(f"long a{k}" for k in range(_WORDS))}) {{ \\
    long word = serve(number, (long[]){{{", ".join(f"a{k}" for k in range(_WORDS))}}}); \\
    return (both){{word, (union {{ long bits; double number_; }}){{word}}.number_}}; \\
}}
""" + "".join(f"FORWARD({k}, {name})\n" for k, name in enumerate(FUNCTIONS))
_SERVE = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_int, ctypes.POINTER(ctypes.c_uint64))


class _Memory:
    def __init__(self):
        self._kept = []

    def view(self, address, size):
        return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)

    def put(self, data):
        self._kept.append(ctypes.create_string_buffer(data))
        return ctypes.addressof(self._kept[-1])


@cache
def _built():
    folder = tempfile.TemporaryDirectory()
    (source := Path(folder.name, "forward.c")).write_text(_SOURCE)
    threads_library()
    paths = [Path(folder.name, f"{k}.so") for k in range(len(LIBRARIES))]
    return folder, [shared_library(source, path, soname=x) for path, x in zip(paths, LIBRARIES)]


def _send(system, words):
    is_arm = platform.machine() == "aarch64"  # which passes a large struct by its address
    registers, stack = iter(words[2:]), iter(words[6:])

    def next_size():
        if is_arm:
            return system.memory.view(next(registers), 24).view(np.int64).tolist()
        return list(itertools.islice(stack, 3))

    result = system.send(words[0], words[1], registers, next_size)
    return (
        struct.unpack("<Q", struct.pack("<d", result))[0] if isinstance(result, float) else result
    )


def need_coremltools():
    """The interpreter. It is imported here, once, and not in every child."""
    pytest.importorskip("coremltools", reason="coremltools has no wheel for this machine")
    return importlib.import_module("support.apple.mil")


def on_a_mac(work):
    """`work(system)`, in a child."""
    need_linux("the stand-in for a Mac")
    _, paths = _built()

    def configured():
        system = System(_Memory())

        @_SERVE
        def serve(number, words):
            try:
                result = (
                    system.call(FUNCTIONS[number], *words[:_WORDS])
                    if number
                    else _send(system, words[:_WORDS])
                )
            except BaseException:
                traceback.print_exc()
                os._exit(1)  # it cannot be raised through C
            return result or 0

        for library in map(ctypes.CDLL, map(str, paths)):
            ctypes.c_void_p.in_dll(library, "serve").value = ctypes.cast(
                serve, ctypes.c_void_p
            ).value
        system.serve = serve
        return work(system)

    return in_child(configured)


@dataclass(frozen=True)
class StandIn(Gpu):
    """One of a Mac's devices, beside this machine's CPU."""

    pipeline: str | None = None

    def compiler(self, pipeline=None):
        return super(Gpu, self).compiler(self.pipeline)

    def within(self, work):
        return on_a_mac(lambda _: work())

    def library(self, model, **options):
        """A function that loads it, which only a child can."""
        folder = tempfile.TemporaryDirectory()
        self.compiler().compile(model, Path(folder.name, "model.so"), **options)
        return lambda device=None: occ.load(Path(folder.name, "model.so"), device=device)

    def compile(self, model, pipeline=None):
        load = self.library(model)

        def run(system, feeds):
            with load() as loaded:
                results = loaded.run({x.name: feeds[x.name] for x in loaded.signature.inputs})
            assert not system.leaks()
            return results

        return lambda feeds: on_a_mac(lambda system: run(system, feeds))


HOST = TargetArch.detect_host()
# Small kernels too go to the GPU, which the cost model would leave on the CPU.
METAL = StandIn(HOST.on("metal"), pipeline=str(Path(__file__).with_name("all_on_gpu.toml")))
ANE = StandIn(HOST.on("ane"))
