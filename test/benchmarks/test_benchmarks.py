"""The benchmarks' harness, on a case too small to time."""

import subprocess
import sys
from pathlib import Path

import onnx
from support.kernel_cases import Case, given, weight
from support.tools import only_in_full_suite

ROOT = Path(__file__).parents[2]


@only_in_full_suite
def test_the_sweep_prints_a_row_for_a_case():
    command = [sys.executable, "-m", "benchmarks.sweep", "matmul 64x64x64", "--rounds=1"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    header, _, row = (line.split(" | ") for line in lines if line.startswith("|"))
    assert (row[0], len(row)) == ("| matmul 64x64x64", len(header))


def test_kernels_are_paired_by_their_source_nodes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.kernel_diff import difference, kernels_of, paired, vector_dump

    def kernels(name, text):
        case = Case(text, x=given(8, 16), z=given(40), w=weight(16, 16))
        onnx.save(case.model(), model := tmp_path / f"{name}.onnx")
        return kernels_of(vector_dump(ROOT, model, [], tmp_path / name))

    old = kernels("old", "[p] y0 = MatMul(x, w) [a] y1 = Abs(z) [r] y2 = ReduceMax(z)")
    new = kernels("new", "[t] y3 = Tanh(x) [p] y0 = MatMul(x, w) [a] y1 = Neg(z)")
    same, changed, removed, added = paired(old, new)
    assert same[0].text == same[1].text
    assert [kernel.name for kernel in changed] == ["map_0", "map_1"]
    assert any(line[0] == "+" and "arith.negf" in line for line in difference(*changed))
    assert (removed[0].name, removed[1], added[0], added[1].name) == (
        "reduction_0",
        None,
        None,
        "map_0",
    )
