"""What a GPU library asks of the CUDA and HIP drivers, as seen by a driver that records it."""

import ctypes.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.stand_in_driver import RECORDER, SONAMES, compile_object, driver_path
from support.tools import CUDA_TOOLKIT, missing

import occ

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the drivers are for Linux")

INPUTS = Path(__file__).with_name("Inputs")
GPUS = {"CUDA": "sm_90", "HIP": "gfx942"}
HEADERS = {
    "CUDA": Path(os.environ.get("CUDA_HOME", CUDA_TOOLKIT), "include"),
    "HIP": Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "include"),
}
HIP_NAMES = {
    "cuDeviceGetCount": "hipGetDeviceCount",
    "cuEventCreate": "hipEventCreateWithFlags",
    "cuLaunchKernel": "hipModuleLaunchKernel",
    "cuMemAlloc_v2": "hipMalloc",
    "cuMemAllocManaged": "hipMallocManaged",
    "cuMemFree_v2": "hipFree",
    "cuStreamCreate": "hipStreamCreateWithFlags",
}


def for_runtime(runtime, text):
    """The expectations are written for CUDA. HIP has other names, and no contexts."""
    lines = [line.strip() for line in text.strip().splitlines()]
    if runtime == "CUDA":
        return lines

    def rename(call):
        return HIP_NAMES.get(call[0], f"hip{call[0][2:].removesuffix('_v2')}")

    return [re.sub(r"\bcu\w+", rename, x).replace("ptx", "elf") for x in lines if "Ctx" not in x]


@pytest.fixture(scope="module", params=GPUS)
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def library(runtime, tmp_path_factory):
    path = tmp_path_factory.mktemp(runtime) / "scale.so"
    occ.CPUCompiler(GPUS[runtime]).compile(INPUTS / "scale.mlir", path)
    return path


@pytest.fixture(scope="module")
def sections(runtime, library):
    driver = driver_path(runtime)
    calls = for_runtime(runtime, "cuMemAlloc_v2\ncuLaunchKernel")
    command = [sys.executable, INPUTS / "drive.py", library, driver, *calls]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return {part.split()[0]: part.splitlines()[1:] for part in printed.split("== ")[1:]}


def test_a_run_copies_in_launches_and_copies_out(runtime, sections):
    assert sections["first"] == for_runtime(
        runtime,
        """
        cuInit(0)
        cuDeviceGetCount()
        cuDevicePrimaryCtxRetain(device0)
        cuCtxSetCurrent(primary)
        cuMemAlloc_v2(64)
        cuMemcpyAsync(device0, host, 64, 0)
        cuStreamSynchronize(0)
        cuStreamCreate(0)
        cuModuleLoadData(ptx)
        cuModuleGetFunction(module2, scale_kernel)
        cuLaunchKernel(2x1x1, 4x2x1, 0, stream1, [device0 of 16, 3], 0)
        cuStreamSynchronize(stream1)
        cuStreamDestroy_v2(stream1)
        cuMemcpyAsync(host, device0, 64, 0)
        cuStreamSynchronize(0)
        cuMemFree_v2(device0)
        result 3.0 True
        live 0
        """,
    )


def test_host_code_reaches_the_driver_and_leaks_nothing(runtime, sections):
    lines = [re.sub(r"(?<=[a-z])\d+(?=[,)])", "", line) for line in sections["more"]]
    wanted = """
        cuMemAllocManaged(20, 1)
        cuMemAlloc_v2(6)
        cuMemsetD32Async(managed, 1, 5, stream)
        cuMemsetD16Async(device, 2, 3, stream)
        cuMemFree_v2(device)
        cuEventCreate(0)
        cuEventRecord(event, stream)
        cuStreamWaitEvent(stream, event, 0)
        cuEventSynchronize(event)
        cuEventElapsedTime(event, event)
        cuEventDestroy_v2(event)
        cuMemFree_v2(managed)
        result 1.5 True
        live 0
    """
    remaining = iter(lines)
    assert all(line in remaining for line in for_runtime(runtime, wanted)), lines
    assert not any("Init" in line or "LoadData" in line for line in lines)


def test_a_tensor_on_the_device_is_used_where_it_is(sections):
    _, *lines = sections["resident"]
    assert lines[-1] == "status 0"
    assert any("[device" in line for line in lines)
    assert not any(re.search(r"lloc|Memcpy\w+\(host", line) for line in lines)


def test_an_empty_grid_is_not_launched(sections):
    assert sections["empty"][-2:] == ["result 3.0 True", "live 0"]
    assert not any(re.search("Launch|lloc", line) for line in sections["empty"])


def test_a_failed_call_is_an_error_that_leaves_the_library_usable(runtime, sections):
    for name, call, status in ("full", "cuMemAlloc_v2", 2), ("fault", "cuLaunchKernel", 700):
        message = f"error {call} failed with error {status}: as the driver puts it\nlive 0"
        assert sections[name][-2:] == for_runtime(runtime, message)
    assert sections["again"][-2:] == ["result 3.0 True", "live 0"]


def test_no_device_is_an_error(runtime, sections):
    assert sections["none"][-2] == f"error no {runtime} device: the driver reports none"


def test_no_driver_is_an_error(runtime, library):
    if ctypes.util.find_library(SONAMES[runtime][3:].partition(".")[0]):
        pytest.skip("this machine has the driver")
    with pytest.raises(occ.OccError, match=f"no {runtime} driver: lib"):
        occ.load(library)(np.ones(8, np.float32), np.float32(2), np.False_)


def test_the_recorder_agrees_with_the_vendors_header(runtime, tmp_path):
    header = {"CUDA": "cuda.h", "HIP": "hip/hip_runtime_api.h"}[runtime]
    if not (HEADERS[runtime] / header).exists():
        if runtime == "HIP":
            pytest.skip("HIP's header comes only with its driver")
        missing(header)
    options = (f"-I{HEADERS[runtime]}", f"-DVENDOR_HEADER=<{header}>", "-D__HIP_PLATFORM_AMD__")
    compile_object(RECORDER, tmp_path, f"-D{runtime}", *options)
