"""The ways in which a model's GPU kernels are run: on lavapipe, emulated, or as interpreted PTX.

OCC_TEST_GPU=sm_90, or any other GPU target, runs every case on the machine's own GPU instead.
OCC_TEST_MACHINES may name any of `GPUS` too.
"""

import ctypes
import os
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from occ.targets import TargetArch
from support.children import in_child
from support.machines import MACHINES, NAMED_MACHINES, Machine
from support.stand_in_driver import with_driver
from support.tools import FULL_SUITE, missing, need_linux

LAVAPIPE = Path(__file__).parents[2] / "build/lavapipe"  # as `make lavapipe` installs it
REAL_GPU = os.environ.get("OCC_TEST_GPU")


def lavapipe_environment(lanes=8):
    need_linux("lavapipe")
    driver = next(LAVAPIPE.glob("share/vulkan/icd.d/lvp_icd*.json"), None) or missing("lavapipe")
    return {"VK_ICD_FILENAMES": str(driver), "LP_NATIVE_VECTOR_WIDTH": str(32 * lanes)}


def on_lavapipe(work, lanes=8, **environment):
    """`work()`, with subgroups of that many lanes."""
    environment = lavapipe_environment(lanes) | environment

    def configured():
        os.environ.update(environment)
        ctypes.CDLL(str(LAVAPIPE / "lib/libvulkan.so.1"))
        return work()

    return in_child(configured)


@dataclass(frozen=True)
class Gpu(Machine):
    """The machine's own. A subclass runs the same library on something else."""

    @classmethod
    def named(cls, name, **options):
        return cls(TargetArch.named(f"host:{name}"), **options)

    def compiler(self, pipeline=None):
        return super().compiler(None)

    def within(self, work):
        """`work()`, where it finds this GPU's driver."""
        return in_child(work)

    def compile(self, model, pipeline=None):
        """A function from feeds to outputs, which checks that a repeated run gives the same."""
        compiled = self.compiler().jit(model)

        def twice(feeds):
            feeds = {spec.name: feeds[spec.name] for spec in compiled.signature.inputs}
            results = compiled.run(feeds)
            for name, again in compiled.run(feeds).items():
                assert again.tobytes() == results[name].tobytes(), name
            return results

        return lambda feeds: self.within(lambda: twice(feeds))


@dataclass(frozen=True)
class Lavapipe(Gpu):
    lanes: int = 8

    def within(self, work):
        return on_lavapipe(work, self.lanes)


class Emulated(Gpu):
    def compiler(self, pipeline=None):
        return Machine.compiler(self, "gpu-emulated")

    def compile(self, model, pipeline=None):
        compiled = self.compiler().jit(model)
        return lambda feeds: compiled.run(
            {x.name: feeds[x.name] for x in compiled.signature.inputs}
        )


class Interpreted(Gpu):
    """The library's own PTX and calls to CUDA. `run.traffic` describes the last run's accesses."""

    def within(self, work):
        return with_driver(lambda _: work())

    def compile(self, model, pipeline=None):
        compiled = self.compiler().jit(model)

        def run(feeds):
            feeds = {spec.name: feeds[spec.name] for spec in compiled.signature.inputs}
            results, run.traffic = with_driver(lambda x: (compiled.run(feeds), x.traffic))
            return results

        return run


VULKAN, PTX = Lavapipe.named("vulkan"), Interpreted.named("sm_90")
GPUS = {
    "vulkan-4": replace(VULKAN, lanes=4),
    "vulkan-16": replace(VULKAN, lanes=16),
    "emulated-sm_90": Emulated.named("sm_90"),
    "emulated-gfx942": Emulated.named("gfx942"),
}
# Those that run a library as it is shipped, with its memory and state on the device.
DEVICES = {"vulkan": VULKAN, "ptx": PTX}
if REAL_GPU:
    SHARING = GPUS = DEVICES = {REAL_GPU: Gpu.named(REAL_GPU)}
elif NAMED_MACHINES:
    SHARING = {name: gpu for name, gpu in (GPUS | DEVICES).items() if name in NAMED_MACHINES}
else:
    _SHARES = 6 if FULL_SUITE else 12
    SHARING = {
        name: replace(gpu, part=slice(k, None, _SHARES))
        for k, (name, gpu) in enumerate(GPUS.items())
        if FULL_SUITE or k % 3 == 1
    }

_ALL = SHARING if REAL_GPU else MACHINES | SHARING
on_cpus_and_gpus = pytest.mark.parametrize("machine", _ALL.values(), ids=list(_ALL))
on_each_gpu = pytest.mark.parametrize("gpu", GPUS.values(), ids=list(GPUS))
on_each_device = pytest.mark.parametrize("gpu", DEVICES.values(), ids=list(DEVICES))
