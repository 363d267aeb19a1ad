import os
import shutil
import subprocess
from pathlib import Path

from support.layer_model import ENVIRONMENT
from support.tools import tool

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*arguments, cwd):
    environment = {k: v for k, v in ENVIRONMENT.items() if k not in ("MAKEFLAGS", "MAKELEVEL")}
    done = subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stdout + done.stderr
    return done.stdout


def assert_classifies(folder):
    for shape in ("dash", "bar", "plus", "cross"):
        picture = (folder / f"{shape}.txt").read_text()
        name, chance = subprocess.check_output(
            folder / "classify", input=picture, text=True
        ).split()
        assert name == shape and float(chance) > 0.8


def test_the_makefile_project(tmp_path):
    tool("make"), tool("cc")
    folder = shutil.copytree(EXAMPLES, tmp_path / "examples") / "make"
    run("make", "-j2", cwd=folder)
    assert_classifies(folder)
    assert "up to date" in run("make", cwd=folder)
    os.utime(folder / "shapes.onnx")
    assert "occ compile" in run("make", "--dry-run", cwd=folder)


def test_the_cmake_project(tmp_path):
    tool("cmake"), tool("make"), tool("c++")
    run("cmake", "-S", EXAMPLES / "cmake", "-B", ".", cwd=tmp_path)
    run("cmake", "--build", ".", cwd=tmp_path)
    assert_classifies(tmp_path)
