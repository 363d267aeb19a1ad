"""On an NVIDIA GPU: runs the GPU tests, and times occ beside eager PyTorch and cuBLAS.

Needs the `test` extra, and PyTorch built for CUDA. TF32 is off, so both sides compute in float32.
"""

import ctypes
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx.parser
import torch

import occ
from benchmarks import harness, models, pytorch

ROOT = Path(__file__).parents[1]
SIZE, _CALLS, _TOLERANCE = 4096, 20, 1e-4
_FLOAT32 = 1
_TESTS = ("codegen/common", "codegen/gpu/test_model_kernels.py", "frontends/air", "properties")
_TESTS += ("frontends/onnx/test_node_suite.py", "runtime/test_devices.py")
_MATMUL = f"""<ir_version: 10, opset_import: ["" : 21]>
matmul (float[{SIZE}, {SIZE}] a, float[{SIZE}, {SIZE}] b) => (c) {{ c = MatMul(a, b) }}"""


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


def run_tests(target: str) -> bool:
    paths = [ROOT / "test" / name for name in _TESTS]
    command = sys.executable, "-m", "pytest", "-q", "-n", "auto", "-k", f"{target} or a_gpu", *paths
    environment = os.environ | {"OCC_TEST_GPU": target, "OCC_TEST_NODE_STEP": "3"}
    return subprocess.run(command, cwd=ROOT, env=environment).returncode == 0


def on_device(path: Path, matrices: Sequence[torch.Tensor]) -> Callable[[], torch.Tensor]:
    """The library's C entry, given the device's own memory: the inputs, and last the output."""
    library, shape = ctypes.CDLL(str(path)), (ctypes.c_int64 * 2)(SIZE, SIZE)
    create, run = (getattr(library, f"{path.stem}_{name}") for name in ("create", "run"))
    create.restype = ctypes.c_void_p
    context = ctypes.c_void_p(create(1))
    described = (_Tensor(matrix.data_ptr(), _FLOAT32, 2, shape) for matrix in matrices)
    tensors = (_Tensor * len(matrices))(*described)

    def call() -> torch.Tensor:
        if status := run(context, tensors, ctypes.byref(tensors[len(matrices) - 1])):
            raise harness.Failure(f"status {status}")
        return matrices[-1]

    return call


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def compare(table: harness.Table, name: str, ours: Callable, peer: Callable, rounds: int) -> None:
    seconds = [
        [statistics.median(_seconds(call) for _ in range(_CALLS)) for call in (ours, peer)]
        for _ in range(rounds + 1)
    ]
    mine, theirs = (
        harness.Result([torch.as_tensor(call()).cpu().numpy()], times[1:])
        for call, times in zip((ours, peer), np.transpose(seconds))
    )
    times = (f"{result.milliseconds:.3f}" for result in (mine, theirs))
    error = mine.checked_against(theirs, _TOLERANCE)
    table.add(name, *times, f"{mine.speedup_over(theirs):.2f}", f"{error:.0e}")


def compare_matmuls(table: harness.Table, target: str, rounds: int) -> None:
    a, b = torch.randn(2, SIZE, SIZE, device="cuda")
    zeros, ours, theirs = torch.zeros(3, SIZE, SIZE, device="cuda")
    cases = {"MatMul": (onnx.parser.parse_model(_MATMUL), [a, b])}
    for style in "threads", "wavefronts":
        cases[f"AIR, {style}"] = ROOT / f"examples/air/matmul_{style}.mlir", [a, b, zeros]
    for name, (source, inputs) in cases.items():
        with table.case(name) as folder:
            occ.CPUCompiler(target).compile(source, folder / "matmul.so")
            call = on_device(folder / "matmul.so", [*inputs, ours])
            compare(table, name, call, lambda: torch.matmul(a, b, out=theirs), rounds)


def compare_model(table: harness.Table, name: str, target: str, rounds: int) -> None:
    """Both take their inputs on the device, and leave the first output on the host."""
    arrays = models.REFERENCE[name].inputs(np.random.default_rng(0))
    inputs = {key: torch.from_numpy(array).cuda() for key, array in arrays.items()}
    with table.case(name) as folder:
        models.REFERENCE[name].write(folder / "model.onnx", arrays)
        model = occ.compile(folder / "model.onnx", arrays, target=target)
        module = pytorch.pretrained(name).cuda()
        compare(table, name, lambda: model(**inputs), lambda: module(**inputs)[0].cpu(), rounds)


def main() -> int:
    parser = harness.parser(__doc__, rounds=9, threads=False)
    parser.add_argument("--no-tests", action="store_true")
    options = parser.parse_args()
    target = "sm_90" if torch.cuda.get_device_capability() >= (9, 0) else "sm_80"
    has_passed = options.no_tests or run_tests(target)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    print(torch.cuda.get_device_name(), "with CUDA", torch.version.cuda)
    table = harness.Table("case", "occ ms", "PyTorch or cuBLAS ms", "speedup", "error")
    compare_matmuls(table, target, options.rounds)
    for name in "resnet50", "minilm":
        compare_model(table, name, target, options.rounds)
    return int(table.failed or not has_passed)


if __name__ == "__main__":
    sys.exit(main())
