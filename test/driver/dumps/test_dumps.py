import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.layer_model import X, assert_right, contents, layer, save_layer

import occ
from occ.driver.dumps.weights_file import read_from, read_weights, write_weights
from occ.ir import mlir
from occ.ir.weights import Weight

STEPS = ["step1_linalg.mlir", "step2_vector.mlir", "step3_llvm.mlir"]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    source = save_layer(folder / "layer.onnx")
    occ.CPUCompiler().compile(source, folder / "layer.so", dump_dir=folder / "layer.steps")
    return folder


@pytest.fixture
def steps(compiled, command, tmp_path):
    shutil.copytree(compiled, tmp_path, dirs_exist_ok=True)
    return Path("layer.steps")


def edit(path, old, new):
    text, count = re.subn(old, new, path.read_text())
    assert count
    path.write_text(text)


def test_the_three_dumps_share_one_weights_file(steps):
    assert set(contents(steps)) == {"step0_input.mlir", *STEPS, "step1_linalg.weights"}


@pytest.mark.parametrize("name", STEPS)
def test_a_dump_is_upstream_mlir_and_resumes_to_the_same_results(steps, name):
    mlir.ir.Module.parse((steps / name).read_text(), mlir.new_context())
    np.testing.assert_array_equal(occ.compile(steps / name)(X), occ.load("layer.so")(X))


def test_an_edited_dump_resumes_in_its_own_folder(steps, command):
    edit(steps / STEPS[0], r"2\.500000e\+00", "4.0")
    before = contents(steps)
    command("compile", steps / STEPS[0], "-o", "layer.so")
    after = contents(steps)
    assert_right("layer.so", scale=4)
    assert [name for name in after if after[name] != before.get(name)] == STEPS[1:]
    assert_right(occ.compile(steps / STEPS[2]), scale=4)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_every_pass_dump_resumes(command, level):
    command("compile", save_layer(), level, "--dump-passes", "--stop-after", "llvm")
    dumps = sorted(Path("layer.steps").glob("pass*.mlir"))
    assert dumps[0].name == "pass1.00_import.mlir" and len(dumps) > 3
    for dump in dumps:
        assert_right(occ.compile(dump))


def test_a_pass_dump_resumes_after_its_pipeline_has_gained_passes(command):
    command("compile", save_layer(), "--dump-passes", "--stop-after", "linalg")
    [dump] = Path("layer.steps").glob("*fuse-tails.mlir")
    edit(dump, r"passes_run = \d+", "passes_run = 3")
    assert_right(occ.compile(dump))
    assert "not pass 3" in command("compile", dump, "-O0", status=2).err


def test_a_name_is_not_taken_for_the_dumps_version(command):
    model = layer()
    model.graph.node[0].name = "occ.dump_version = 9"
    occ.CPUCompiler().compile(model, "a.mlir")
    assert_right(occ.compile("a.mlir"))


def test_stale_dumps_go_and_the_users_files_stay(steps, command):
    mine = {"notes.txt": b"mine", "step9_mine.mlir": b"module {}", "step9_mine.weights": b"mine"}
    mine["copy.mlir"] = (steps / STEPS[1]).read_bytes()
    for name, data in mine.items():
        (steps / name).write_bytes(data)
    command("compile", "layer.onnx", "--stop-after", "linalg")
    assert set(contents(steps)) == {*mine, "step0_input.mlir", STEPS[0], "step1_linalg.weights"}


def test_an_mlir_output_is_a_dump(command):
    command("compile", save_layer(), "-o", "out.mlir", "--stop-after", "vector", "--no-dumps")
    assert set(contents()) == {"layer.onnx", "out.mlir", "out.weights"}
    assert_right(occ.compile("out.mlir"))


def test_a_dump_remembers_a_users_pipeline(command, pipeline_with):
    ran = []
    pipeline = pipeline_with(lambda program: ran.append(True), "vector")
    command("compile", save_layer(), "--pipeline", pipeline, "--stop-after", "linalg")
    pipeline.unlink()
    assert_right(occ.compile(f"layer.steps/{STEPS[0]}"))
    assert ran == [True]


def test_only_the_first_dump_takes_another_target(command):
    command("compile", save_layer(), "--target", "apple-m1", "--stop-after", "vector")
    assert_right(occ.compile(f"layer.steps/{STEPS[0]}"))
    error = command("compile", f"layer.steps/{STEPS[1]}", "--target", "haswell", status=2).err
    assert "already tiled for apple-m1" in error


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-9], "truncated"),
        (lambda data: data[:-9] + bytes(9), "damaged"),
        (lambda data: b"", "not the weights file"),
        (lambda data: data[:8] + b"\2" + data[9:], "needs a newer occ"),
        (lambda data: data[:32] + bytes(32) + data[64:], "another compile"),
    ],
)
def test_a_bad_weights_file_is_refused(steps, command, damage, message):
    weights = steps / "step1_linalg.weights"
    weights.write_bytes(damage(weights.read_bytes()))
    assert message in command("compile", steps / STEPS[1], status=1).err


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dump_version = 2", "dump_version = 3 !", "needs a newer occ"),
        ("occ.signature", "occ.other", "attributes are damaged"),
        (r"arena_bytes = \d+ : i64", 'arena_bytes = "x"', "attributes are damaged"),
        ("step1_linalg.weights", "gone.weights", "gone.weights is missing"),
        ("step1_linalg.weights", "../layer.onnx", "attributes are damaged"),
        (r"func\.func", "func.fun", r"step2_vector.mlir:\d+:\d+: "),
    ],
)
def test_a_badly_edited_dump_is_refused(steps, command, old, new, message):
    edit(steps / STEPS[1], old, new)
    assert re.search(message, command("compile", steps / STEPS[1], status=1).err)


def test_weights_are_computed_once_and_read_back_exactly(tmp_path):
    arrays = {
        "scalar": np.array(3, np.int64),
        "empty": np.zeros((0, 4), np.float32),
        'a "view" é': np.arange(15, dtype=np.float32).reshape(3, 5).T,
        "mask": np.array([True, False]),
    }
    loaded = []
    weights = {
        name: Weight(name, a.dtype, a.shape, lambda a=a: loaded.append(a) or a)
        for name, a in arrays.items()
    }
    written = write_weights(tmp_path / "w", weights)
    read_from(written, lambda: None)
    for stored in (weights, read_weights(written.path, written.digest).weights):
        for name, array in arrays.items():
            np.testing.assert_array_equal(stored[name].load(), array, strict=True)
    assert len(loaded) == len(arrays)
