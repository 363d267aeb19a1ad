"""Any name that a file may have works, in the folder, the output and the depfile."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.layer_model import ENVIRONMENT, OCC, assert_right, save_layer
from support.tools import FULL_SUITE, only_in_full_suite, tool

import occ
from occ.driver.build.depfile import make_rule

AWKWARD = "%d é'\"$x#:\\@{}[*];=,\n"
NAMES = [f"-{AWKWARD}", f"@{AWKWARD}"]
SUFFIXES = [".so", ".mlir", ".o", ".a", ".s", ".ll", ".dylib"]
FOR_MAKE = [
    *(f"a{character}b" for character in " \t#:%=;|*?\\$'\"é@&"),
    *(
        "-a",
        "~",
        "a[Z]b",
        "a (1).x",
        "a ",
        "a&",
        "a\\",
        "a\\ b",
        "a\\%b",
        "a\\#b",
        "$(x).y",
        "a%\\*",
    ),
]


@pytest.mark.parametrize("name", NAMES if FULL_SUITE else NAMES[:1])
@pytest.mark.parametrize("suffix", SUFFIXES if FULL_SUITE else SUFFIXES[:2])
def test_every_format_takes_any_name(command, monkeypatch, name, suffix):
    (folder := Path(name)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder.absolute()))
    source, output = save_layer(folder / f"{name}.onnx"), folder / f"{name}{suffix}"
    options = {".so": ["--weights", "external"], ".dylib": ["--target", "apple-m1"]}.get(suffix, [])
    command("compile", "-O0", "--name", "m", f"--output={output}", *options, "--", source)
    if suffix == ".dylib":
        assert os.fsencode(f"@rpath/{output.name}") in output.read_bytes()
    elif suffix == ".mlir":
        assert_right(occ.compile(output))
    elif suffix == ".ll":
        assert "@m_run(" in output.read_text()
    elif suffix == ".so":
        assert_right(output)
    else:
        link = tool("cc"), "-shared", "-u", "m_run", f"./{output.name}", "-o", "../linked.so"
        subprocess.run(link, cwd=folder, check=True)
        assert_right("linked.so")


@only_in_full_suite
def test_the_cache_and_the_temporary_folder_take_any_name(tmp_path):
    (folder := tmp_path / AWKWARD).mkdir()
    environment = ENVIRONMENT | {"TMPDIR": str(folder), "XDG_CACHE_HOME": str(folder)}
    del environment["OCC_CACHE_DIR"]
    subprocess.run([*OCC, "run", save_layer(tmp_path / "a.onnx")], env=environment, check=True)
    assert [path.name for path in folder.iterdir()] == ["occ"]


@pytest.mark.parametrize("name", FOR_MAKE)
def test_make_reads_the_depfile(tmp_path, monkeypatch, name):
    def touch(path, second):
        Path(path).touch()
        os.utime(path, (1e9 + second,) * 2)

    monkeypatch.chdir(tmp_path)
    # make takes an argument with `=` as a variable, so no goal can have one.
    output = Path(f"out{name}.so".replace("=", ""))
    inputs = [Path("model"), Path(name), Path("last")]
    touch("aZb", 2)
    Path("a.d").write_text(make_rule(output, inputs))
    Path("Makefile").write_text("include a.d\n%.so: ; @true\n")
    for path in inputs:
        touch(path, 0)
    touch(output, 1)

    def is_stale():
        make = tool("make"), "--no-builtin-rules", "--question", "--", f"./{output}"
        done = subprocess.run(make, env={}, capture_output=True)
        assert not done.stderr
        return bool(done.returncode)

    assert not is_stale()
    touch(name, 2)
    assert is_stale()
    Path(name).unlink()
    assert is_stale()


def test_a_name_that_make_cannot_spell_is_refused(command):
    error = command(
        "compile", save_layer("a\nb.onnx"), "-o", "a.mlir", "--depfile", "a.d", status=2
    )
    assert "line break" in error.err and not Path("a.mlir").exists()
