"""Loads recording_driver.c in a child process, with a PTX interpreter behind its launches."""

import ctypes
import tempfile
import traceback
from ctypes import POINTER, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint, c_void_p
from functools import cache
from pathlib import Path

import numpy as np

import occ
from occ.backend.toolchain import Toolchain
from support.children import in_child
from support.ptx.machine import Traffic, launch
from support.tools import need_linux

RECORDER = Path(__file__).with_name("recording_driver.c")
SONAMES = {"CUDA": "libcuda.so.1", "HIP": "libamdhip64.so.7"}
_ON_DEVICE = 1 << 55
_ILLEGAL_ADDRESS = 700


class _Object(ctypes.Structure):
    _fields_ = (("name", c_char * 16), ("data", c_size_t), ("bytes", c_size_t))


def compile_object(source, folder, *options):
    tools = Toolchain(occ.TargetArch.detect_host())
    tools.zig("cc", "-c", "-fPIC", "-O1", *options, "-o", "code.o", source, cwd=folder)
    return tools


def shared_library(source, path, *options, soname=None):
    """Once it is loaded, it is what `dlopen` finds under `soname`, or its file's name."""
    tools = compile_object(source, path.parent, *options)
    tools.zig(
        *("build-lib", "-dynamic", "-target", tools.zig_target, "-OReleaseFast", "-lc"),
        *(
            "-fno-compiler-rt",
            f"-fsoname={soname or path.name}",
            f"-femit-bin={path.name}",
            "code.o",
        ),
        cwd=path.parent,
    )
    return path


@cache
def _built(runtime):
    folder = tempfile.TemporaryDirectory()
    return folder, shared_library(RECORDER, Path(folder.name, SONAMES[runtime]), f"-D{runtime}")


def driver_path(runtime):
    need_linux(f"the {runtime} driver")
    return _built(runtime)[1]


def with_driver(work, runtime="CUDA"):
    """`work(driver)`. This process stays without a driver, as other tests need it to."""
    path = driver_path(runtime)
    return in_child(lambda: work(Driver(path)))


class Driver:
    """Runs PTX. An AMD code object does nothing."""

    def __init__(self, path):
        self.library, self.traffic = ctypes.CDLL(str(path)), Traffic()
        kind = ctypes.CFUNCTYPE(c_int, c_char_p, POINTER(c_uint), POINTER(c_int64))
        self._callback = kind(self._interpret)
        c_void_p.in_dll(self.library, "interpret").value = ctypes.cast(
            self._callback, c_void_p
        ).value
        self.variable("is_quiet").value = 1

    def variable(self, name):
        return c_int.in_dll(self.library, name)

    def fail(self, call, status):
        (c_char * 64).in_dll(self.library, "failing_call").value = call.encode()
        self.variable("failing_status").value = status

    def upload(self, array):
        """The address of a copy on the device."""
        data, context = c_void_p(), c_void_p()
        self.library.cuInit(0)
        self.library.cuDevicePrimaryCtxRetain(ctypes.byref(context), 40)
        self.library.cuCtxSetCurrent(context)
        assert not self.library.cuMemAlloc_v2(ctypes.byref(data), c_size_t(array.nbytes))
        self.bytes_at(data.value, array.nbytes)[:] = np.frombuffer(array.tobytes(), np.uint8)
        return data.value

    def bytes_at(self, address, count):
        return np.ctypeslib.as_array((ctypes.c_uint8 * count).from_address(address & ~_ON_DEVICE))

    def _interpret(self, image, sizes, arguments):
        if image.startswith(b"\x7fELF"):
            return 0
        objects = (_Object * self.variable("count").value).in_dll(self.library, "objects")
        memory = {x.data: self.bytes_at(x.data, x.bytes) for x in objects if x.data & _ON_DEVICE}
        try:
            launch(image.decode(), sizes[:3], sizes[3:6], arguments, memory, self.traffic)
        except Exception:
            traceback.print_exc()
            return _ILLEGAL_ADDRESS
        return 0
