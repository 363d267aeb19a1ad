"""A compile sets aside the dumps that it could not write again, and no others."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.layer_model import assert_right, contents, save_layer
from support.tools import in_full_suite

import occ

STORED = Path(__file__).parents[2] / "stored" / "Inputs"
STEPS = Path("layer.steps")
DUMP, KEPT = STEPS / "step1_linalg.mlir", STEPS / "edited-1" / "step1_linalg.mlir"


@pytest.fixture
def compile_layer(command):
    """Compiles the layer once, and again with each seed that it is called with."""

    def again(seed, stage="linalg"):
        return command("compile", save_layer(seed=seed), "-q", "--stop-after", stage).err

    again(1)
    return again


def set_scale(dump, scale):
    text = dump.read_text()
    assert "2.500000e+00" in text
    dump.write_text(text.replace("2.500000e+00", f"{scale}.0"))


def kept_folders():
    return sorted(path.name for path in STEPS.glob("edited-*"))


def test_unedited_dumps_do_not_pile_up(compile_layer):
    before = set(contents())
    assert compile_layer(2, "llvm") == compile_layer(3) == ""
    assert set(contents()) == before


def test_each_edit_is_kept_once_with_its_weights(compile_layer):
    set_scale(DUMP, 4)
    assert compile_layer(2) == f"kept {DUMP} as {KEPT}: it has been edited\n"
    for _ in range(2):
        set_scale(DUMP, 5)
        assert "edited-2" in compile_layer(2)
    assert compile_layer(3) == "" and kept_folders() == ["edited-1", "edited-2"]
    assert_right(occ.compile(KEPT), seed=1, scale=4)
    assert_right(occ.compile(STEPS / "edited-2" / DUMP.name), seed=2, scale=5)
    assert_right(occ.compile(DUMP), seed=3)


def test_an_edit_is_kept_after_it_has_been_resumed_in_place(command, compile_layer):
    set_scale(DUMP, 4)
    command("compile", DUMP, "-o", "layer.mlir")
    assert not kept_folders()
    compile_layer(2)
    assert set(contents(KEPT.parent)) == {DUMP.name, "step1_linalg.weights"}
    command("compile", KEPT, "-o", "layer.mlir")
    assert_right(occ.compile("layer.mlir"), scale=4), assert_right(occ.compile(KEPT), scale=4)


def test_resuming_keeps_an_edit_to_a_later_dump(command, compile_layer):
    compile_layer(1, "vector")
    set_scale(STEPS / "step2_vector.mlir", 4)
    assert "edited-1/step2_vector.mlir" in command("compile", DUMP, "-o", "layer.mlir").err
    assert_right(occ.compile(KEPT.with_name("step2_vector.mlir")), scale=4)
    assert_right(occ.compile(DUMP))


def test_weights_that_were_changed_in_place_are_kept(compile_layer):
    weights = DUMP.with_suffix(".weights")
    [index_offset] = np.fromfile(weights, "<u8", 1, offset=16)
    np.memmap(weights, np.float32, "r+", 64, (int(index_offset) - 64) // 4)[:] *= 2
    assert "its weights have been edited" in compile_layer(1)
    assert_right(occ.compile(KEPT), scale=5), assert_right(occ.compile(DUMP))


def test_an_edit_that_does_not_parse_is_kept(compile_layer):
    DUMP.write_text(text := DUMP.read_text().replace("func.func", "half done {"))
    compile_layer(2)
    assert KEPT.read_text() == text and KEPT.with_suffix(".weights").exists()


@pytest.mark.parametrize("name", [in_full_suite("mine.mlir"), "step1_backup.mlir"])
def test_a_users_copy_stays_where_it_is_and_still_resumes(command, compile_layer, name):
    set_scale(copy := shutil.copyfile(DUMP, STEPS / name), 4)
    assert compile_layer(1) == ""
    assert "replaces its weights" in compile_layer(2)
    assert compile_layer(3) == ""
    command("compile", copy, "-o", "layer.mlir")
    assert_right(occ.compile("layer.mlir"), scale=4), assert_right(occ.compile(DUMP), seed=3)


def test_an_edited_output_is_kept(tmp_path, caplog):
    compiler, output = occ.CPUCompiler(), tmp_path / "out.mlir"
    compiler.compile(save_layer(tmp_path / "a.onnx"), output)
    set_scale(output, 4)
    [kept] = compiler.compile(save_layer(tmp_path / "a.onnx", seed=2), output).kept
    assert str(kept.path) in caplog.text
    assert_right(occ.compile(kept.path), scale=4)


def test_a_failed_compile_keeps_an_edited_reproducer(command, pipeline_with):
    arguments = (
        "compile",
        save_layer(),
        "--pipeline",
        pipeline_with(lambda program: 1 // 0, "vector"),
    )
    command(*arguments, status=1)
    dump = STEPS / "failed" / DUMP.name
    dump.write_text(f"// my notes\n{dump.read_text()}")
    assert str(KEPT) in command(*arguments, status=1).err
    assert "my notes" in KEPT.read_text()
    assert_right(occ.compile(KEPT, pipeline="plain"))


def test_the_first_releases_dumps_have_no_checksum_and_are_kept_once(compile_layer):
    shutil.rmtree(STEPS), shutil.copytree(STORED / "dumps", STEPS)
    assert "may have been edited" in compile_layer(1)
    assert contents(KEPT.parent) == contents(STORED / "dumps")
    assert compile_layer(2) == "" and kept_folders() == ["edited-1"]
