"""Compiles and runs GPU programs: on the emulator and lavapipe, or on the GPU in OCC_TEST_GPU."""

import pytest

import occ
from support.gpus import DEVICES, REAL_GPU

TARGETS = [REAL_GPU] if REAL_GPU else ["host", "vulkan"]
on_each_target = pytest.mark.parametrize("target", TARGETS)


def run_program(text, target, folder, use):
    """What `use` makes of the loaded library."""
    (folder / "program.mlir").write_text(text)
    occ.CPUCompiler(target).compile(folder / "program.mlir", folder / "program.so")
    model = occ.load(folder / "program.so")
    return use(model) if target == "host" else DEVICES[target].within(lambda: use(model))
