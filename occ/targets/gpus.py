"""The GPUs that occ compiles kernels for."""

from dataclasses import dataclass

MAX_THREADS = 1024  # in a workgroup, on all of them
MAX_PRIVATE_BYTES = 127 << 10  # for each thread: AMD's limit, which is the lower


@dataclass(frozen=True)
class GPU:
    name: str
    runtime: str  # "HIP" or "CUDA"
    lanes: int  # threads that run in step
    workgroup_bytes: int  # the most that a kernel may declare


GPUS = {
    gpu.name: gpu
    for gpu in (
        GPU("gfx90a", "HIP", 64, 64 << 10),
        GPU("gfx942", "HIP", 64, 64 << 10),
        GPU("sm_80", "CUDA", 32, 48 << 10),
        GPU("sm_90", "CUDA", 32, 48 << 10),
    )
}
DEFAULT_GPUS = {"HIP": "gfx942", "CUDA": "sm_80"}
