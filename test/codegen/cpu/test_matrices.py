"""AMX's kernels. No emulator has its instructions, so they run through a plain model in C."""

import ctypes
import re
from dataclasses import replace
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import onnx
import pytest
from codegen.cpu.test_dot_products import full_range, integer_matmul, rounded
from support.handmade import run
from support.kernel_cases import Case, check, given, weight
from support.machines import machine_for

import occ
from occ.backend import modules

NAMES = "ldtilecfg|tilerelease|tilezero|tileloadd64|tilestored64|tdpbusd|tdpbf16ps"


@pytest.fixture
def products(tmp_path, monkeypatch):
    """Counts the model's products."""
    source = Path(__file__).parent / "Inputs" / "amx.c"
    run("cc", "-O2", "-fno-strict-aliasing", "-shared", "-fPIC", source, "-o", tmp_path / "amx.so")
    library, translate = ctypes.CDLL(tmp_path / "amx.so"), modules.to_llvm_ir
    for name in NAMES.split("|"):
        address = ctypes.cast(getattr(library, f"amx_{name}"), ctypes.c_void_p).value
        llvm.add_symbol(f"amx_{name}", address)

    def modelled(module):
        text = re.sub(rf"llvm\.x86\.({NAMES})\b", r"amx_\1", translate(module))
        return text.replace("i8 immarg", "i8")

    monkeypatch.setattr(modules, "to_llvm_ir", modelled)
    monkeypatch.setenv("OCC_CACHE_SIZE", "0")
    return ctypes.c_long.in_dll(library, "amx_products")


def with_amx(cpu, **options):
    machine = machine_for(cpu)
    return replace(machine, target=machine.target.with_features("+amx-int8,+amx-bf16"), **options)


def convolution(width, stride):
    return Case(
        f"y = ConvInteger <pads = [1, 1, 1, 1], strides = [{stride}, {stride}]> (x, w, zero)",
        x=full_range(given, "uint8", 1, 64, 5, width),
        w=full_range(weight, "uint8", 40, 64, 3, 3),
        zero=np.uint8(3),
    )


@pytest.mark.parametrize(
    "case",
    [
        integer_matmul(
            given(35, 128, dtype="uint8", between=(255, 256)), np.full((128, 64), -128, np.int8)
        ),
        integer_matmul(full_range(given, "int8", 55, 64), full_range(weight, "uint8", 64, 45)),
        integer_matmul(
            full_range(given, "uint8", "m", 192), full_range(weight, "int8", 192, 70)
        ).at(m=[0, 1, 15, 16, 31, 33, 85]),
        convolution(28, 1),
        convolution(13, 2),
    ],
)
def test_integers(products, case):
    check(with_amx("cascadelake"), [case])
    assert products.value


def test_bf16(products):
    case = Case("y = MatMul(a, b)", a=given(53, 96), b=weight(96, 83))
    case.equal_to(lambda a, b: np.float32(a @ b), {"a": rounded, "b": rounded})
    check(with_amx("cooperlake", precision="bf16"), [case])
    assert products.value


def test_the_instructions_are_assembled_and_only_then_required(tmp_path):
    def compiled(case):
        onnx.save(case.model(), tmp_path / "m.onnx")
        for suffix in ".s", ".so":
            occ.CPUCompiler("sapphirerapids").compile(tmp_path / "m.onnx", tmp_path / f"m{suffix}")
        return (tmp_path / "m.s").read_text()

    text = compiled(convolution(28, 1))
    assert "\ttdpbusd\t%tmm7, %tmm5, %tmm3" in text and "\tldtilecfg\t" in text
    assert '"amx-int8' in text
    assert '"amx-' not in compiled(Case("y = MatMul(a, b)", a=given(53, 96), b=weight(96, 83)))
