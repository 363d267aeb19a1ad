"""The ways in which a model's GPU kernels are run where there is no GPU, and on one if there is.

OCC_TEST_GPU=sm_90, or any other GPU target, adds the real device.
"""

import ctypes
import os
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest

import occ
from occ.targets import TargetArch
from support.machines import Machine
from support.stand_in_driver import with_driver
from support.tools import missing


@cache
def _has_vulkan():
    try:
        ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return False
    return True


def need_vulkan():
    if not _has_vulkan():
        missing("a Vulkan driver")


@dataclass(frozen=True)
class Gpu(Machine):
    pipeline: str | None = None

    @staticmethod
    def named(name, **options):
        return Gpu(TargetArch.named(f"host:{name}"), **options)

    def compiler(self, pipeline="default"):
        if self.target.gpu.runtime == "Vulkan":
            need_vulkan()
        return occ.CPUCompiler(
            self.target, self.pipeline, precision=self.precision, quantize=self.quantize
        )

    def compile(self, model, pipeline="default"):
        """A function from feeds to outputs, which checks that a repeated run gives the same."""
        compiled = self.compiler().jit(model)

        def run(feeds):
            feeds = {spec.name: feeds[spec.name] for spec in compiled.signature.inputs}
            results = compiled.run(feeds)
            if not self.pipeline:
                for name, again in compiled.run(feeds).items():
                    np.testing.assert_array_equal(again, results[name], name)
            return results

        run.model = compiled
        return run


class InterpretedGpu(Gpu):
    """The library's own PTX and calls to CUDA. `run.traffic` describes the last run's accesses."""

    def compile(self, model, pipeline="default"):
        compiled = self.compiler().jit(model)

        def run(feeds):
            feeds = {spec.name: feeds[spec.name] for spec in compiled.signature.inputs}
            results, run.traffic = with_driver(lambda x: (compiled.run(feeds), x.traffic))
            return results

        return run


PTX = InterpretedGpu(TargetArch.named("host:sm_90"))
VULKAN = Gpu.named("vulkan")
GPUS = {
    "vulkan": VULKAN,
    "emulated-sm_90": Gpu.named("sm_90", pipeline="gpu-emulated"),
    "emulated-gfx942": Gpu.named("gfx942", pipeline="gpu-emulated"),
}
if _real := os.environ.get("OCC_TEST_GPU"):
    GPUS = {_real: Gpu.named(_real)}

on_each_gpu = pytest.mark.parametrize("gpu", GPUS.values(), ids=list(GPUS))
