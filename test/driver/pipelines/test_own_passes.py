"""Passes that users write."""

import json
import shutil
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.kernel_cases import Case, given
from support.layer_model import save_layer

import occ
from occ.driver.pipelines import passes
from occ.driver.pipelines.pipeline import load_pipeline

EXAMPLE = Path(__file__).parents[3] / "examples/passes/approximate_erf.py"


def pipeline(entry, folder="."):
    text = load_pipeline("default").text.replace("{ include", f"{entry}, {{ include")
    (path := Path(folder, "mine.toml")).write_text(text)
    return path


def test_a_file_beside_the_pipeline(command):
    (folder := Path("my passés")).mkdir()
    shutil.copy(EXAMPLE, folder / "a pass.py")
    onnx.save(Case("y = Erf(x)", x=given(3)).model(), "m.onnx")
    mine, x = pipeline('{ name = "./a pass.py", cubic = 0 }', folder), np.float32([-1, 0.5, 2])
    command("compile", "m.onnx", "--pipeline", mine, "-o", "m.so", "--depfile", "m.d")
    np.testing.assert_allclose(occ.load("m.so")(x), np.tanh(1.1284 * x), rtol=1e-6)
    assert "pass.py" in Path("m.d").read_text()
    assert "math.tanh" in command("opt", "m.onnx", "--passes", f"{folder}/a pass.py{{cubic=1}}").out
    command("compile", "m.steps/step1_linalg.mlir", "-o", "resumed.so", "--no-dumps")


def test_a_dump_runs_no_file_that_it_names(command):
    Path("late.py").write_text("def run(program): pass")
    text = load_pipeline("default").text.replace('"expand-math"', '"late.py", "expand-math"')
    Path("mine.toml").write_text(text)
    command("compile", save_layer(), "--pipeline", "mine.toml", "--stop-after", "linalg")
    dump = "layer.steps/step1_linalg.mlir"
    assert "a dump runs none" in command("compile", dump, "-o", "a.so", status=2).err
    command("compile", dump, "-o", "a.so", "--pipeline", "mine.toml")


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("def run(program):\n    program.graph.nodes[99]", 1, "bad.py:2: IndexError"),
        ("def run(", 1, "SyntaxError"),
        ("x = 1", 2, "defines no function run"),
        (None, 2, "there is no file"),
    ],
)
def test_a_bad_pass(command, source, status, message):
    if source:
        Path("bad.py").write_text(source)
    error = command("compile", save_layer(), "--pipeline", pipeline('"bad.py"'), status=status).err
    assert "pass 'bad.py'" in error and message in error


def test_an_entry_point_is_listed_and_runs(command, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE.parent)
    entry = EntryPoint("quick-erf", EXAMPLE.stem, "occ.passes")
    monkeypatch.setitem(passes.installed_passes(), entry.name, entry)
    listed = {each["name"]: each for each in json.loads(command("passes", "--json").out)}
    assert listed["quick-erf"]["options"] == {"cubic": "float"}
    assert all(each["summary"] for each in listed.values()) and "fold-views" in listed
    onnx.save(Case("y = Erf(x)", x=given(3)).model(), "m.onnx")
    assert "math.erf" not in command("opt", "m.onnx", "--passes", "quick-erf").out
