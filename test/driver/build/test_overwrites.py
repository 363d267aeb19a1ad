"""A command never replaces a file that it reads, or a side file that occ did not write."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx.printer
import pytest
from support.layer_model import X, assert_right, contents, save_layer
from support.tools import in_full_suite

import occ

STORED = Path(__file__).parents[2] / "stored" / "Inputs"


def save_with_data(location, path="layer.onnx"):
    return save_layer(path, save_as_external_data=True, location=location, size_threshold=64)


def assert_refused(command, arguments, message, status=2):
    before = contents()
    assert message in command(*arguments.split(), "-O0", status=status).err
    assert contents() == before


@pytest.mark.parametrize(
    ("location", "arguments"),
    [
        ("layer.weights", "compile layer.onnx -o layer.mlir"),
        ("data", "compile layer.onnx --depfile sub/../data"),
        in_full_suite("a.so.weights", "compile layer.onnx -o a.so --weights external"),
        in_full_suite("a.s.weights", "compile layer.onnx -o a.s"),
        in_full_suite("a.h", "compile layer.onnx -o a.ll"),
        ("a.o", "compile layer.onnx -o a.o"),
        ("step1_linalg.weights", "compile layer.onnx --dump-dir sub/.. --stop-after linalg"),
        in_full_suite("data.npy", "run layer.onnx -o data.npy"),
        in_full_suite("data", "profile layer.onnx --html data"),
    ],
)
def test_external_data_is_not_overwritten(command, location, arguments):
    Path("sub").mkdir()
    save_with_data(location)
    assert_refused(command, arguments, "overwrite the input")


def test_the_external_data_of_a_text_model_is_not_overwritten(command):
    model = onnx.load(save_with_data("layer.weights"), load_external_data=False)
    Path("layer.onnxtxt").write_text(onnx.printer.to_text(model))
    assert_refused(command, "compile layer.onnxtxt -o layer.mlir", "overwrite the input")


@pytest.mark.parametrize("link", [os.symlink, in_full_suite(os.link)])
@pytest.mark.parametrize("read", ["layer.onnx", "data", "mine.toml"])
def test_a_link_is_the_file_that_it_names(command, link, read):
    save_with_data("data")
    Path("mine.toml").write_text(command("pipelines", "plain").out)
    Path(read).rename("a.d")
    link("a.d", read)
    before = contents()
    options = "--pipeline", "mine.toml", "--depfile", Path("a.d").absolute()
    assert f"overwrite the input {read}" in command("compile", "layer.onnx", *options, status=2).err
    assert contents() == before


@pytest.mark.parametrize(
    "arguments", ["-i in.npz -o ./in.npz", in_full_suite("-i x=x.npy -o x.npy")]
)
def test_inputs_are_not_overwritten(command, arguments):
    np.savez("in.npz", x=X), np.save("x.npy", X)
    assert_refused(command, f"run {save_layer()} {arguments}", "overwrite the input")


def test_a_dumps_weights_are_not_overwritten(command):
    command("compile", save_layer(), "-O0", "-o", "a.mlir", "--stop-after", "linalg", "--no-dumps")
    shutil.copyfile("a.mlir", "b.mlir")
    before = contents()
    assert "overwrite" in command("compile", "b.mlir", "--depfile", "a.weights", status=2).err
    assert contents() == before
    command("compile", "b.mlir", "-o", "a.mlir", "--no-dumps")  # whose weights are the same
    assert_right(occ.compile("a.mlir")), assert_right(occ.compile("b.mlir"))


def test_weights_that_a_pass_changes_are_not_written_over_those_read(command):
    command("compile", save_layer(), "--dump-passes", "--stop-after", "linalg")
    early = Path("layer.steps/pass1.00_import.mlir")
    Path("a.mlir").write_text(early.read_text().replace("pass1.00_import.weights", "b.weights"))
    early.with_suffix(".weights").rename("b.weights")
    before = contents()
    assert "overwrite the input" in command("compile", "a.mlir", "-o", "b.mlir", status=2).err
    assert contents() == before


@pytest.mark.parametrize(
    "options",
    [
        in_full_suite("-o a.mlir --depfile a.mlir"),
        "-o a.mlir --depfile a.weights",
        in_full_suite("-o a.mlir --depfile a.steps"),
        in_full_suite("-o a.mlir --dump-dir a.mlir/steps"),
        in_full_suite("-o step1_linalg.mlir --dump-dir ."),
        in_full_suite("-o a.ll --depfile a.h"),
    ],
)
def test_two_outputs_may_not_share_a_name(command, options):
    assert_refused(command, f"compile {save_layer()} {options}", "two of this compile's outputs")


@pytest.mark.parametrize(
    ("mine", "options"),
    [
        ("app.h", "-o app.so"),
        in_full_suite("app.so.weights", "-o app.so --weights external"),
        in_full_suite("app.weights", "-o app.mlir"),
        in_full_suite(f"layer{occ.TargetArch.detect_host().library_suffix}", ""),
        ("layer.steps/step1_linalg.mlir", "--stop-after linalg"),
        ("layer.steps/step1_linalg.weights", "--stop-after linalg"),
    ],
)
def test_a_users_file_is_not_taken_for_a_side_file(command, mine, options):
    Path(mine).parent.mkdir(exist_ok=True)
    Path(mine).write_text("// mine\n")
    message = f"{mine}: occ did not write this file"
    assert_refused(command, f"compile {save_layer()} {options}", message, status=1)


def test_the_python_api_keeps_the_same_rules(tmp_path):
    source, compiler = save_with_data("a.weights", tmp_path / "a.onnx"), occ.CPUCompiler()
    (tmp_path / "a.h").write_text("int mine(void);\n")
    before = contents(tmp_path)
    with pytest.raises(occ.UsageError, match="overwrite the input"):
        compiler.compile(source, tmp_path / "a.mlir")
    with pytest.raises(occ.OccError, match="did not write"):
        compiler.compile(source, tmp_path / "a.ll")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("is_stored", [False, in_full_suite(True)])
def test_a_header_is_replaced_until_it_is_edited(command, is_stored):
    arguments, header = f"compile {save_layer()} -o words.ll --no-dumps", Path("words.h")
    command(*arguments.split(), "-O0")
    written = header.read_bytes()
    earlier = (STORED / "words.h").read_bytes() if is_stored else written
    header.write_bytes(earlier + b"#define MINE 1\n")
    assert_refused(command, arguments, "words.h: this header has been edited", status=1)
    header.write_bytes(earlier.replace(b"\n", b"\r\n"))
    command(*arguments.split(), "-O0")
    assert header.read_bytes() == written


def test_a_build_by_the_first_release_is_rebuilt(command):
    library = f"words{occ.TargetArch.detect_host().library_suffix}"
    shutil.copyfile(STORED / "words.so", library)
    shutil.copyfile(STORED / "external.so.weights", f"{library}.weights")
    shutil.copyfile(STORED / "words.h", "words.h")
    shutil.copytree(STORED / "dumps", "words.steps")
    command("compile", save_layer("words.onnx"), "--weights", "external")
    assert_right(library)
