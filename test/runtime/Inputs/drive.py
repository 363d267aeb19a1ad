"""Runs a library against the recording driver in several ways, and prints a section for each."""

import ctypes
import shutil
import sys

import numpy as np

import occ
from occ.runtime.calls import _Tensor

library, driver_path, allocate, launch = sys.argv[1:]


def section(name, model, size=16, more=False):
    print(f"== {name}", flush=True)
    try:
        time, x = model(np.arange(size, dtype=np.float32), np.float32(3), np.bool_(more))
        print("result", time, x.tolist() == list(range(0, 3 * size, 3)), flush=True)
    except occ.OccError as error:
        print("error", error, flush=True)
    print("live", ctypes.c_int.in_dll(driver, "live").value, flush=True)


def run_with_output(data):
    """Through the C interface, where the caller can say where an output goes."""
    arrays = [np.ones(16, np.float32), np.array(3, np.float32), np.array(False)]
    shape, api = (ctypes.c_int64 * 1)(16), ctypes.CDLL(library)
    inputs = [_Tensor(x.ctypes.data, dtype, x.ndim, shape) for x, dtype in zip(arrays, (1, 1, 9))]
    outputs = (_Tensor * 2)(_Tensor(), _Tensor(data, 1, 1, shape))
    api.scale_create.restype = ctypes.c_void_p
    context = ctypes.c_void_p(api.scale_create(1))
    print("status", api.scale_run(context, (_Tensor * 3)(*inputs), outputs), flush=True)


def fail(call, status):
    (ctypes.c_char * 64).in_dll(driver, "failing_call").value = call.encode()
    ctypes.c_int.in_dll(driver, "failing_status").value = status


driver = ctypes.CDLL(driver_path)
model = occ.load(library)
section("first", model)
section("more", model, more=True)
section("empty", model, size=0)
fail(allocate, 2)
section("full", model)
fail(launch, 700)
section("fault", model)
fail("", 0)
section("again", model)
print("== resident", flush=True)
data = ctypes.c_void_p()
getattr(driver, allocate)(ctypes.byref(data), ctypes.c_size_t(64))
run_with_output(data)
ctypes.c_int.in_dll(driver, "devices").value = 0
section("none", occ.load(shutil.copy(library, f"{library}.copy")))
