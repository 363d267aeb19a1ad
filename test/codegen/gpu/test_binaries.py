"""The code that is compiled for each GPU, as the vendors' own tools see it."""

import re
import subprocess

import pytest
from support import air_kernels as cases
from support.tools import tool

from occ.ir import mlir

STYLES = ["threads", "wavefronts"]


def binaries(command, tmp_path, text, gpu):
    """Compiles to the LLVM dialect, and writes out each embedded binary."""
    (tmp_path / "in.mlir").write_text(text)
    command("compile", "in.mlir", "--gpu-arch", gpu, "-o", "out.mlir", "--no-dumps")
    from torch_mlir.dialects.gpu import ObjectAttr

    module = mlir.Module.parse((tmp_path / "out.mlir").read_text(), mlir.new_context())
    names = {op.name for op in mlir.walk(module.operation) if not op.name.startswith("llvm.")}
    assert names == {"gpu.binary", "gpu.launch_func"}
    for number, op in enumerate(mlir.find(module.operation, {"gpu.binary"})):
        path = tmp_path / f"binary{number}"
        path.write_bytes(ObjectAttr(op.attributes["objects"][0]).object)
        yield path


def output(*arguments):
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("style", STYLES)
def test_matmul_for_amd(command, tmp_path, style):
    objdump = tool("llvm-objdump-19")
    [code] = binaries(command, tmp_path, cases.matmul(style, 4096), "gfx942")
    assembly = output(objdump, "-d", code)
    for instruction in ("ds_write", "ds_read", "s_barrier", "v_(pk_)?fma"):
        assert re.search(instruction, assembly)
    assert "<unknown>" not in assembly
    assert "scratch_" not in assembly  # the sums are in registers


@pytest.mark.parametrize("style", STYLES)
def test_matmul_for_nvidia(command, tmp_path, style):
    [code] = binaries(command, tmp_path, cases.matmul(style, 4096), "sm_90")
    for instruction in (".target sm_90", "ld.shared.v4", "bar.sync", "fma.rn.f32"):
        assert instruction in code.read_text()
    assert ".local" not in code.read_text()
    report = output(tool("ptxas"), "-v", "-arch=sm_90", code, "-o", "code.cubin")
    assert "0 bytes spill stores" in report


def test_every_kernel_for_amd(command, tmp_path):
    codes = list(binaries(command, tmp_path, cases.program(), "gfx90a"))
    assert len(codes) == len(cases.CASES)
    assert "<unknown>" not in output(tool("llvm-objdump-19"), "-d", *codes)


def test_every_kernel_for_nvidia(command, tmp_path):
    codes = list(binaries(command, tmp_path, cases.program(), "sm_80"))
    assert len(codes) == len(cases.CASES)
    for code in codes:
        output(tool("ptxas"), "-O0", "-arch=sm_80", code, "-o", "code.cubin")
