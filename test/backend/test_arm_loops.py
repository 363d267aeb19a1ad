"""The shape of ARM64 inner loops, judged by LLVM's static model of each CPU."""

import re

import pytest
from backend.test_emulated import compile_to, model_of
from support.handmade import run, tool
from support.kernel_cases import Case, given, weight

MODELS = {
    "matmul": ("g (float[60, 256] x) => (float[60, 128] y) { y = MatMul (x, w) }", (256, 128)),
    "convolution": (
        "g (float[1, 64, 12, 12] x) => (float[1, 64, 10, 10] y) { y = Conv (x, w) }",
        (64, 64, 3, 3),
    ),
}
# A label, then straight-line code that ends in a branch back to it.
LOOP = re.compile(r"^(\.?LBB\w+):.*\n(?:(?!\tb[.\t])[\t /;].*\n)*\tb\.\w+\t\1\n", re.MULTILINE)


def fmas_per_cycle(code, cpu, name="fmla"):
    triple = "arm64-apple-macos" if cpu.startswith("apple") else "aarch64-linux-gnu"
    report = run("llvm-mca-19", f"-mtriple={triple}", f"-mcpu={cpu}", "-iterations=100", input=code)
    return 100 * code.count(f"\t{name}") / int(re.search(r"Total Cycles: +(\d+)", report)[1])


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("cpu", "fma"),
    [
        ("apple-m1", "v{}.4s, v30.4s, v31.s[0]"),
        ("neoverse-n1", "v{}.4s, v30.4s, v31.s[0]"),
        ("neoverse-v1", "z{}.s, p0/m, z30.s, z31.s"),
    ],
)
def test_inner_loops_spill_nothing_and_keep_the_fma_pipes_busy(tmp_path, name, cpu, fma):
    tool("llvm-mca-19")
    graph, weights = MODELS[name]
    assembly = compile_to(tmp_path / "m.s", model_of(graph, {"w": weights}), cpu).read_text()
    loops = [match[0] for match in LOOP.finditer(assembly) if "\tfmla" in match[0]]
    # Winograd's guard weighs and compares each pixel once. Those loops are no register tiles.
    loops = [loop for loop in loops if not re.search(r"\tfabs|\tfcm", loop)]
    peak = fmas_per_cycle("".join(f"\tfmla {fma.format(n)}\n" for n in range(24)), cpu)
    assert loops
    assert all(("\tfmla\tz" in loop) == (cpu == "neoverse-v1") for loop in loops), "SVE"
    for loop in loops:
        assert "Spill" not in loop and "Reload" not in loop
        assert fmas_per_cycle(loop, cpu) >= 0.9 * peak


@pytest.mark.parametrize(
    ("cpu", "name"), [("apple-m1", "sdot"), ("neoverse-n1", "sdot"), ("neoverse-v2", "smmla")]
)
def test_integer_loops_spill_nothing_and_keep_the_pipes_busy(tmp_path, cpu, name):
    tool("llvm-mca-19")
    a, b = given(120, 256, dtype="int8"), weight(256, 128, dtype="int8", between=(-128, 128))
    model = Case("y = MatMulInteger (a, b)", a=a, b=b).model()
    assembly = compile_to(tmp_path / "m.s", model, cpu).read_text()
    # This llvm-mca cannot read Apple's spelling of the instruction.
    assembly = re.sub(
        r"sdot\.4s\t(\w+), (\w+), (\w+)$", r"sdot \1.4s, \2.16b, \3.16b", assembly, flags=re.M
    )
    loops = [match[0] for match in LOOP.finditer(assembly) if f"\t{name}" in match[0]]
    alone = "".join(f"\t{name} v{n}.4s, v30.16b, v31.16b\n" for n in range(24))
    assert loops
    for loop in loops:
        assert "Spill" not in loop and "Reload" not in loop
        assert fmas_per_cycle(loop, cpu, name) >= 0.8 * fmas_per_cycle(alone, cpu, name)
