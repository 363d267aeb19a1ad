"""The GPUs that occ compiles kernels for."""

from dataclasses import dataclass, replace

from occ.targets.matrices import (
    COOPERATIVE_8,
    COOPERATIVE_16,
    MFMA,
    MMA_SYNC,
    SIMDGROUP,
    SIMDGROUP_FLOAT32,
    Matrix,
)

MAX_THREADS = 1024  # in a workgroup, on all of them
MAX_PRIVATE_BYTES = 127 << 10  # for each thread: AMD's limit, which is the lower
MAX_ELEMENTS = 2**31 - 1  # of a tensor in a model's kernel, whose subscripts have 32 bits
WIDEST_ACCESS = 16  # bytes that a thread loads or stores at once


@dataclass(frozen=True)
class Sharing:
    """Speeds by which work is shared with a CPU that has the same memory. They are estimates."""

    launch_ns: int
    wait_ns: int  # from a submission until the CPU learns that it has run
    gpu_gflops: int
    gpu_gb_per_second: int
    cpu_gflops: int  # on a graph that is shaped for the GPU
    cpu_gb_per_second: int


@dataclass(frozen=True)
class GPU:
    name: str
    runtime: str  # "CUDA", "HIP", "Vulkan" or "Metal"
    lanes: int | None  # threads that run in step, unless only the device knows
    workgroup_bytes: int  # the most that a kernel may declare
    cores: int  # multiprocessors or compute units, of a typical such GPU
    accumulators: int  # the most 32-bit sums that a thread should keep
    max_workgroups: int  # along the grid's first axis
    has_float64: bool
    matrix: Matrix | None
    exact_matrix: Matrix | None = None  # one that takes float32 as it is
    max_arguments: int = 480  # of a model's kernel: each takes 8 bytes, and a launch has 4 KiB
    sharing: Sharing | None = None

    @property
    def most_lanes(self) -> int:
        """Of a subgroup that multiplies matrices."""
        return self.lanes or 64


_ANY_COUNT = 2**31 - 1
_VULKAN = GPU("vulkan", "Vulkan", None, 32 << 10, 32, 32, 65535, False, None)

GPUS = {
    gpu.name: gpu
    for gpu in (
        GPU("gfx90a", "HIP", 64, 64 << 10, 104, 64, _ANY_COUNT, True, MFMA),
        GPU("gfx942", "HIP", 64, 64 << 10, 304, 64, _ANY_COUNT, True, MFMA),
        GPU("sm_80", "CUDA", 32, 48 << 10, 108, 64, _ANY_COUNT, True, MMA_SYNC),
        GPU("sm_90", "CUDA", 32, 48 << 10, 132, 64, _ANY_COUNT, True, MMA_SYNC),
        _VULKAN,
        # Devices differ in the cooperative matrices that they have, and many have none.
        replace(_VULKAN, name="vulkan-mma8", matrix=COOPERATIVE_8),
        replace(_VULKAN, name="vulkan-mma16", matrix=COOPERATIVE_16),
    )
}
# Apple's GPUs, by the figures of an M1. A kernel has 31 slots, and a few must be left for sizes.
METAL = replace(
    GPU("metal", "Metal", 32, 32 << 10, 8, 32, _ANY_COUNT, False, SIMDGROUP, SIMDGROUP_FLOAT32),
    max_arguments=26,
    sharing=Sharing(5_000, 150_000, 1_000, 60, 20, 30),
)
DEFAULT_GPUS = {"HIP": "gfx942", "CUDA": "sm_80", "Vulkan": "vulkan"}
