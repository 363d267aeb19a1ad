import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support.layer_model import X, expected, layer

import occ

TWO_WAYS = """
<ir_version: 9, opset_import: ["" : 20]>
g (float[2] a, bfloat16[2] b) => (float[2] file, bfloat16[2] negated) {
    wide = Cast <to = 1> (b)
    file = Sub (a, wide)
    negated = Neg (b)
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "layer.so"
    occ.CPUCompiler().compile(layer(), path)
    return path


@pytest.mark.parametrize("given", ["x.npy", "x=x.npy", "x.npz", "fortran.npy", "a=b.npy"])
def test_inputs_come_from_npy_and_npz_files(command, library, given):
    np.save("x.npy", X), np.savez_compressed("x.npz", x=X), np.save("a=b.npy", X)
    np.save("fortran.npy", np.asfortranarray(X.astype(">f4")))
    printed = command("run", library, "-i", given, "-o", "y.npy").out
    np.testing.assert_allclose(np.load("y.npy"), expected(), rtol=1e-5, atol=1e-5)
    assert printed.splitlines()[1].split()[:3] == ["y", "float32", "3x12"]


def test_a_model_is_compiled_first_and_may_have_several_inputs_and_outputs(command):
    Path("two.onnxtxt").write_text(TWO_WAYS)
    np.save("a.npy", np.array([5, np.inf], np.float32))
    np.save("b.npy", np.array([1.5, 2], ml_dtypes.bfloat16))
    inputs = "-i", "b=b.npy", "-i", "a.npy"
    report = json.loads(command("run", "two.onnxtxt", *inputs, "-o", "out.npz", "--json").out)
    assert [output["first"] for output in report["outputs"]] == [[3.5, "Infinity"], [-1.5, -2]]
    with np.load("out.npz") as saved:
        assert saved["file"].tolist() == [3.5, np.inf]
        assert saved["negated"].view(ml_dtypes.bfloat16).tolist() == [-1.5, -2]


def test_random_inputs_follow_the_seed_and_the_sizes(command, library):
    def run(*options):
        return json.loads(command("run", library, "--json", *options).out)["outputs"][0]

    assert run() == run("--seed", 0) != run("--seed", 1)
    assert run()["shape"] == [1, 12] and run("--dim", "batch=0")["shape"] == [0, 12]
    assert run("--dim", "batch=5") == run("--shape", "x=5x24")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("-i gone.npy", 1, "gone.npy: No such file"),
        ("-i cut.npy", 1, "cut.npy: not a complete"),
        ("-i objects.npy", 1, "objects.npy: not a complete"),
        ("-i double.npy", 1, "is float64, but the model needs float32"),
        ("-i narrow.npy", 1, "input 'x'"),
        ("-i z=x.npy", 1, "no input 'z'"),
        ("-i x.npy -i x.npy", 2, "too many inputs"),
        ("-i x=x.npy -i x=x.npy", 2, "given twice"),
        ("--shape x=2x5", 2, "is batch x 24, but --shape gives 2x5"),
        ("--dim n=2", 2, "the symbolic ones are 'batch'"),
        ("--dim batch=99999999999", 2, "too large"),
        ("-o y.txt", 2, ".npz"),
        ("-O0", 2, "compiled already"),
    ],
)
def test_bad_inputs_are_refused(command, library, arguments, status, message):
    np.save("x.npy", X), np.save("double.npy", X.astype(float)), np.save("narrow.npy", X[:, :5])
    np.save("objects.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    assert message in command("run", library, *arguments.split(), status=status).err


def test_bench_reports_ordered_percentiles(command, library):
    timing = json.loads(command("bench", library, "--runs", 20, "--dim", "batch=2", "--json").out)
    assert timing["runs"] == 20 and timing["inputs"] == {"x": [2, 24]}
    latencies = [timing[f"{key}_ms"] for key in ("min", "p50", "p90", "p99", "max")]
    assert latencies == sorted(latencies)
    assert timing["runs_per_second"] * timing["mean_ms"] == pytest.approx(1000)
    assert "over 5 runs" in command("bench", library, "--seconds", 0).out


def test_inspect_reads_a_librarys_signature(command, library):
    facts = json.loads(command("inspect", library, "--json").out)
    assert facts["symbols"] == ["batch"] and facts["outputs"][0]["shape"] == ["batch", 12]
    assert occ.TargetArch.detect_host().name in command("inspect", library).out
