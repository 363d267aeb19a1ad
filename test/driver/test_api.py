import subprocess
import sys

import pytest
from support.layer_model import X, assert_right, contents, layer, save_layer

import occ

HEAVY = ("torch_mlir", "llvmlite", "onnx")


def modules_imported_by(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], text=True).split()


@pytest.mark.parametrize("pipeline", ["default", "plain"])
def test_the_jit_writes_no_files(tmp_path, monkeypatch, pipeline):
    monkeypatch.chdir(tmp_path)
    model = occ.compile(save_layer(), pipeline=pipeline, threads=2)
    assert_right(model)
    assert isinstance(model, occ.JITExecutor)
    assert model.signature.inputs[0].shape == ("batch", 24)
    assert list(contents()) == ["layer.onnx"]


@pytest.mark.parametrize(
    "options",
    [{"shapes": {"x": (3, 24)}}, *({"example_inputs": each} for each in ({"x": X}, (X,), X))],
)
def test_shapes_and_examples_fix_dimensions(options):
    assert occ.compile(layer(), **options).signature.inputs[0].shape == (3, 24)


def test_loading_again_after_a_recompile_runs_the_new_code(tmp_path):
    compiler, path = occ.CPUCompiler(), tmp_path / "layer.so"
    report = compiler.compile(layer(1), path)
    first = occ.load(path)
    compiler.compile(layer(2), path)
    assert_right(occ.load(path), seed=2)
    assert_right(first, seed=1)
    assert [file.name for file in report.files] == ["layer.h", "layer.so"]
    assert not set(HEAVY) & set(modules_imported_by(f"import occ; occ.load({str(path)!r})"))


def test_help_imports_nothing_heavy():
    imported = modules_imported_by("from occ.cli import execute; execute(['--help'])")
    assert "Commands:" in imported and not {*HEAVY, "numpy", "rich"} & set(imported)


def test_every_public_name_exists():
    assert all(callable(getattr(occ, name)) for name in occ.__all__)


def test_the_jit_refuses_another_machines_target():
    other = {"x86_64": "neoverse-n1", "aarch64": "haswell"}[occ.TargetArch.detect_host().arch]
    with pytest.raises(occ.UsageError, match="cannot run here"):
        occ.CPUCompiler(other).jit(layer())


def test_a_source_of_another_type_is_refused():
    with pytest.raises(occ.UsageError, match="cannot compile a list"):
        occ.compile([])
    with pytest.raises(occ.UsageError, match="each entry needs a name"):
        occ.compile({})
