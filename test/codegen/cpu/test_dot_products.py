"""Contractions on dot-product instructions: exact for 8-bit integers, and rounded once for bf16."""

import re
from dataclasses import replace
from itertools import product

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.kernel_cases import Case, check, given, weight
from support.machines import HOST, machine_for

import occ
from occ.backend import modules
from occ.targets import target_arch

TYPES = "uint8", "int8"
INTEGER = {
    "cascadelake": r"vpdpbusd\t.*%zmm",
    "alderlake": r"vpdpbusd\t.*%ymm",
    "x86-64-v4": r"vpmaddubsw\t.*%zmm",
    "haswell": r"vpmaddubsw\t.*%ymm",
    "x86-64-v2": r"\tpmaddubsw\t",
    "x86-64": r"\tpmaddwd\t",
    "neoverse-n2": r"\tsmmla\t",
    "neoverse-n1": r"\tsdot\t",
    "neoverse-v1": r"\tsdot\t",
}
BF16 = {
    "cooperlake": r"vdpbf16ps\t.*%zmm",
    "neoverse-v1": r"\tbfdot\t",
    "neoverse-n2": r"\tbfdot\t",
}


def full_range(kind, dtype, *shape):
    return kind(*shape, dtype=dtype, between=(np.iinfo(dtype).min, np.iinfo(dtype).max + 1))


def integer_matmul(a, b):
    case = Case("y = MatMulInteger(a, b)", a=a, b=b)
    return case.equal_to(lambda a, b: a.astype(np.int32) @ b.astype(np.int32))


def integer_conv(channels, group):
    return Case(
        f"y = ConvInteger<pads=[1,1,1,1], group={group}>(x, w, zero)",
        x=full_range(given, "uint8", 1, channels, 5, 7),
        w=full_range(weight, "uint8", 20, channels // group, 3, 3),
        zero=np.uint8(3),
    )


@pytest.mark.parametrize("cpu", [*INTEGER, "cortex-a72"])  # which has no such instruction
def test_integers(cpu):
    # Pairs of these products overflow 16 bits, so an instruction that saturates would show.
    largest = given(3, 64, dtype="uint8", between=(255, 256)), np.full((64, 16), -128, np.int8)
    check(
        machine_for(cpu),
        [
            *(
                integer_matmul(full_range(given, a, 7, 36), full_range(weight, b, 36, 35))
                for a, b in product(TYPES, TYPES)
            ),
            integer_matmul(
                full_range(given, "uint8", "m", 8), full_range(given, "int8", 8, "n")
            ).at(m=[0, 1, 29], n=[3, 17, 65]),
            integer_matmul(full_range(given, "int8", 1, 33), full_range(weight, "int8", 33, 9)),
            integer_matmul(*largest),
            *(integer_conv(*sizes) for sizes in [(16, 1), (3, 1), (24, 2), (20, 20)]),
        ],
    )


def rounded(x):
    return x.astype(ml_dtypes.bfloat16).astype(np.float64)


def bf16_cases():
    """Each expects the exact sum of the rounded operands' products, which float32 ones miss."""

    def matmul(a, b):
        case = Case("y = MatMul(a, b)", a=a, b=b)
        return case.equal_to(lambda a, b: np.float32(a @ b), {"a": rounded, "b": rounded})

    def convolved(x, w, b):
        padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(2, 3))
        sums = np.einsum("nchwij,fcij->nfhw", windows, w) + b[:, None, None]
        return np.float32(sums.clip(min=0))

    # A tie to each side, a NaN with only low bits in its payload, and a value that overflows.
    edges = np.uint32([0x3F808000, 0x3F818000, 0x7F800001, 0x7F7FFFFF]).view(np.float32)
    awkward = np.concatenate([edges[:, None], np.zeros((4, 15), np.float32)], axis=1)
    return [
        matmul(given(29, 38), weight(38, 83)),
        matmul(given(1, 64), weight(64, 17)),
        matmul(given(3, 7, 16), given(3, 16, 35)),
        matmul(given("m", 24), given(24, "n")).at(m=[0, 1, 31], n=[3, 17, 65]),
        matmul(awkward, given(16, 20)),
        Case(
            "c = Conv<pads=[1,1,1,1]>(x, w, b)  y = Relu(c)",
            x=given(1, 18, 7, 9),
            w=weight(21, 18, 3, 3),
            b=weight(21),
        ).equal_to(convolved, {"x": rounded, "w": rounded}),
    ]


@pytest.mark.parametrize("cpu", BF16)
def test_bf16(cpu):
    check(replace(machine_for(cpu), precision="bf16"), bf16_cases())


VDPBF16PS_IN_LLVM = """
define internal <16 x float> @dpbf16ps(<16 x float> %sum, <32 x bfloat> %a, <32 x bfloat> %b)
    alwaysinline {
  %wide_a = fpext <32 x bfloat> %a to <32 x float>
  %wide_b = fpext <32 x bfloat> %b to <32 x float>
  %products = fmul <32 x float> %wide_a, %wide_b
  %pairs = call {<16 x float>, <16 x float>} @llvm.vector.deinterleave2(<32 x float> %products)
  %even = extractvalue {<16 x float>, <16 x float>} %pairs, 0
  %odd = extractvalue {<16 x float>, <16 x float>} %pairs, 1
  %half = fadd <16 x float> %sum, %odd
  %whole = fadd <16 x float> %half, %even
  ret <16 x float> %whole
}""".replace("\n    ", " ")


def test_x86_bf16_kernels_with_the_instruction_spelt_out(monkeypatch):
    """qemu lacks vdpbf16ps, and so do most machines. The code around it can still run."""
    (real,) = (each for each in target_arch.DOTS if each.feature == "avx512bf16")
    machine, translate = machine_for("x86-64-v4"), modules.to_llvm_ir

    def spelt_out(module):
        text = translate(module).replace(real.intrinsic, "dpbf16ps")
        return re.sub(r"\ndeclare .*@dpbf16ps.*", VDPBF16PS_IN_LLVM, text)

    monkeypatch.setattr(target_arch, "DOTS", (replace(real, feature="avx512f"),))
    monkeypatch.setattr(modules, "to_llvm_ir", spelt_out)
    check(replace(machine, precision="bf16"), bf16_cases())


def test_bf16_changes_nothing_where_there_is_no_instruction():
    target = HOST.target.with_features("-avx512bf16" if HOST.target.arch == "x86_64" else "-bf16")
    case = Case("y = MatMul(a, b)", a=given(9, 32), b=weight(32, 20))
    check(replace(HOST, target=target, precision="bf16"), [case])


@pytest.mark.parametrize("cpu", INTEGER | BF16)
def test_the_instructions_are_used_and_bf16_only_when_asked(cpu, tmp_path):
    case = Case(
        "y1 = MatMulInteger(a, b)  y2 = MatMul(c, d)",
        a=given(4, 64, dtype="uint8"),
        b=weight(64, 32, dtype="int8", between=(-40, 40)),  # as large as trained weights mostly are
        c=given(4, 64),
        d=weight(64, 32),
    )
    onnx.save(case.model(), source := tmp_path / "model.onnx")

    def assembly(precision):
        occ.CPUCompiler(cpu, precision=precision).compile(source, tmp_path / "model.s")
        return (tmp_path / "model.s").read_text()

    plain = assembly(None)
    if cpu in INTEGER:
        assert re.search(INTEGER[cpu], plain)
    if cpu in BF16:
        assert re.search(BF16[cpu], assembly("bf16")) and not re.search(BF16[cpu], plain)
