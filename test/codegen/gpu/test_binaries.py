"""The code that is compiled for each GPU, as the vendors' own tools see it."""

import re
import subprocess

import onnx
import pytest
from support import air_kernels as cases
from support.kernel_cases import Case, given, weight
from support.tools import only_in_full_suite, tool

from occ.ir import mlir

STYLES = ["threads", "wavefronts"]


def binaries(command, tmp_path, text, gpu):
    """Compiles to the LLVM dialect, and writes out each embedded binary."""
    (tmp_path / "in.mlir").write_text(text)
    command("compile", "in.mlir", "--gpu-arch", gpu, "-o", "out.mlir", "--no-dumps")
    module = parsed_output(tmp_path)
    names = {op.name for op in mlir.walk(module.operation) if not op.name.startswith("llvm.")}
    assert names == {"gpu.binary", "gpu.launch_func"}
    return written_binaries(tmp_path)


def parsed_output(tmp_path):
    return mlir.Module.parse((tmp_path / "out.mlir").read_text(), mlir.new_context())


def written_binaries(tmp_path):
    from torch_mlir.dialects.gpu import ObjectAttr

    module, paths = parsed_output(tmp_path), []
    for op in mlir.find(module.operation, {"gpu.binary"}):
        paths.append(tmp_path / op.attributes["sym_name"].value)
        paths[-1].write_bytes(ObjectAttr(op.attributes["objects"][0]).object)
    return paths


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


NET = Case(
    """first = Conv(x, v) c = Conv<pads=[1,1,1,1]>(first, w) r = Relu(c) d = Conv(r, v)
    y0 = Add(d, r) y1 = MatMul(a, b)""",
    x=given(1, 64, 28, 28),
    w=weight(64, 64, 3, 3),
    v=weight(64, 64, 1, 1),
    a=given(4096, 1024),
    b=given(1024, 4096),
)


def contractions(command, tmp_path, gpu, precision):
    onnx.save(NET.model(), tmp_path / "net.onnx")
    options = "--target", gpu, "--precision", precision, "--stop-after", "binary"
    command("compile", "net.onnx", *options, "-o", "out.mlir", "--no-dumps")
    found = [x for x in written_binaries(tmp_path) if x.name.startswith(("matmul", "convolution"))]
    assert len(found) == 4
    return found


@pytest.mark.parametrize("precision", ["f32", "f16"])
@only_in_full_suite
def test_a_models_contractions_for_nvidia(command, tmp_path, precision):
    for code in contractions(command, tmp_path, "sm_90", precision):
        report = output(tool("ptxas"), "-v", "-arch=sm_90", code, "-o", "code.cubin")
        assert "0 bytes stack frame, 0 bytes spill stores" in report
        assembly = output(tool("nvdisasm"), "code.cubin")
        assert re.search(r"LDG\S*128", assembly) and re.search(r"LDS\S*(128|64)", assembly)
        assert ("HMMA" in assembly) == (precision == "f16")


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_a_models_contractions_for_amd(command, tmp_path, precision):
    for code in contractions(command, tmp_path, "gfx942", precision):
        assembly = output(tool("llvm-objdump-19"), "-d", code)
        assert "global_load_dwordx4" in assembly and "scratch_" not in assembly
        assert ("v_mfma" in assembly) == (precision == "f16")
