"""Checks compiled AIR matmuls against NumPy on an NVIDIA GPU, and times them beside cuBLAS.

    occ compile examples/air/matmul_threads.mlir --gpu-arch sm_90
    python -m benchmarks.gpu_matmul matmul_threads.so

Needs PyTorch with CUDA, for device memory, cuBLAS and the kernels' times.
"""

import ctypes
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import occ

SIZE, CALLS = 4096, 50
FLOAT32 = 1


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def on_device(path: Path, *matrices: torch.Tensor) -> Callable[[], None]:
    """The library's C entry, given the device's own memory: three inputs and the output."""
    library, shape = ctypes.CDLL(str(path.resolve())), (ctypes.c_int64 * 2)(SIZE, SIZE)
    create, run = (getattr(library, f"{path.stem}_{name}") for name in ("create", "run"))
    create.restype = ctypes.c_void_p
    context = ctypes.c_void_p(create(1))
    tensors = (Tensor * 4)(*(Tensor(matrix.data_ptr(), FLOAT32, 2, shape) for matrix in matrices))

    def call() -> None:
        if status := run(context, tensors, ctypes.byref(tensors[3])):
            raise RuntimeError(f"{path} failed with status {status}")

    return call


def report(name: str, call: Callable[[], object], result: torch.Tensor, exact: np.ndarray) -> None:
    def timed() -> float:
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start)

    whole = statistics.median([timed() for _ in range(2 * CALLS)][CALLS:])
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(CALLS):
            timed()
    kernel = max(event.device_time for event in profile.key_averages()) / 1e3
    error = np.abs(result.cpu().numpy() - exact).max() / np.abs(exact).max()
    print(
        f"{name:20} kernel {kernel:.2f} ms, {2 * SIZE**3 / kernel / 1e9:.1f} TFLOP/s;"
        f" call {whole:.2f} ms; error {error:.1e}"
    )


def main(paths: list[Path]) -> None:
    a, b = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), np.float32)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    x, y, initial, result = (torch.from_numpy(each).cuda() for each in (a, b, 0 * a, 0 * a))
    torch.backends.cuda.matmul.allow_tf32 = False
    print(torch.cuda.get_device_name(), "with CUDA", torch.version.cuda)
    report("cuBLAS", lambda: torch.matmul(x, y, out=result), result, exact)
    for path in paths:
        report(path.stem, on_device(path, x, y, initial, result.zero_()), result, exact)
        from_host = occ.load(path)(a, b, 0 * a)
        np.testing.assert_array_equal(from_host, result.cpu().numpy())


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
