"""What leaves the machine that compiles: wheels, pickles, and libraries for other systems."""

import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.layer_model import X, assert_right, expected, layer, save_layer
from support.onnx_models import refused
from support.tools import only_in_full_suite, tool

import occ

EXAMPLES = Path(__file__).parents[2] / "examples"
USE = """
import pickle, sys, numpy, my_net
x = numpy.load("x.npy")
y = my_net.run({"x": x})["y"]
assert (pickle.loads(pickle.dumps(my_net.load(threads=1)))(x) == y).all()
assert "occ" not in sys.modules and my_net.signature.inputs[0].name == "x"
numpy.save("y.npy", y)
"""


@pytest.mark.parametrize("weights", ["embedded", "external"])
def test_a_wheel_runs_with_only_numpy(command, weights):
    command("compile", save_layer(), "-o", "new/my net.WHL", "--weights", weights, "--no-dumps")
    [wheel] = Path("new").glob("*.whl")
    assert wheel.read_bytes() == Path("new/my net.WHL").read_bytes()
    pip = sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--no-compile"
    subprocess.run([*pip, "--target", "site", wheel], check=True)
    for package in Path(np.__file__).parents[1].glob("numpy*"):
        Path("site", package.name).symlink_to(package)
    np.save("x.npy", X)
    subprocess.run([sys.executable, "-S", "-c", USE], env={"PYTHONPATH": "site"}, check=True)
    np.testing.assert_allclose(np.load("y.npy"), expected(), rtol=1e-5, atol=1e-5)


def test_a_wheel_is_named_for_its_contents_or_its_version(command):
    names = []
    for seed in 1, 2, 1:
        command("compile", save_layer(seed=seed), "-o", "net.whl", "--no-dumps")
        names += Path().glob("net-*.whl")
    assert len(names) == 3 and names[0] == names[2] != names[1]
    command("compile", "layer.onnx", "-o", "net-1.2.whl", "--target", "apple-m1", "--no-dumps")
    with zipfile.ZipFile("net-1.2-py3-none-macosx_11_0_arm64.whl") as wheel:
        assert {"net/libnet.dylib", "net/libnet.h"} < set(wheel.namelist())
        assert wheel.read("net-1.2.dist-info/METADATA").endswith(b"11\nRequires-Dist: numpy\n")


@pytest.mark.parametrize("weights", ["embedded", "external"])
def test_a_pickle_holds_the_library_that_was_loaded(command, weights):
    command("compile", save_layer(), "-o", "a.so", "--weights", weights, "--no-dumps")
    model = occ.load("a.so")
    command("compile", save_layer(seed=2), "-o", "a.so", "--weights", weights, "--no-dumps")
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model))))
    model.close()
    assert_right(copy.context())
    with refused("the model is closed"):
        pickle.dumps(model)


def test_a_model_that_was_compiled_in_memory_is_pickled_too():
    torch = pytest.importorskip("torch")
    assert_right(pickle.loads(pickle.dumps(occ.compile(layer()))))
    model = occ.compile(lambda x, k: {"y": x["a"] * k}, ({"a": torch.ones(2)}, 3))
    assert pickle.loads(pickle.dumps(model))({"a": torch.ones(2)})["y"].tolist() == [3, 3]


@only_in_full_suite
def test_the_example_on_a_local_cluster(command):
    command("compile", save_layer(), "-o", "a.so", "--no-dumps")
    np.save("rows.npy", np.tile(X, (9000, 1)))
    subprocess.run(
        [sys.executable, EXAMPLES / "cluster.py", "a.so", "rows.npy", "y.npy"], check=True
    )
    np.testing.assert_allclose(np.load("y.npy"), np.tile(expected(), (9000, 1)), atol=1e-4)


@pytest.mark.parametrize(("output", "flags"), [("shapes.so", []), ("shapes.o", ["-static"])])
def test_musl(command, tmp_path, output, flags):
    compiler = tool("musl-gcc")
    subprocess.run([sys.executable, EXAMPLES / "make_model.py", "."], check=True)
    command("compile", "shapes.onnx", "-o", output, "--no-dumps")
    sources = EXAMPLES / "make/classify.c", output
    subprocess.run([compiler, "-I.", *sources, *flags, f"-Wl,-rpath,{tmp_path}"], check=True)
    printed = subprocess.check_output("./a.out", input=Path("cross.txt").read_bytes())
    assert printed.startswith(b"cross")


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac takes either suffix")
def test_a_library_for_a_mac_is_no_so_file(command):
    refusal = command("compile", save_layer(), "-o", "a.so", "--target", "apple-m1", status=2)
    assert "-o a.dylib" in refusal.err


@pytest.mark.parametrize(
    ("typed", "found"), [("neoverse-v", "neoverse-v2"), ("haswell,apple-m1:m", "metal")]
)
def test_the_shell_completes_a_target(typed, found):
    words = {"COMP_WORDS": f"occ compile --target {typed}", "COMP_CWORD": "3"}
    environment = os.environ | words | {"_OCC_COMPLETE": "bash_complete"}
    printed = subprocess.check_output([sys.executable, "-m", "occ"], env=environment, text=True)
    assert found in printed and all(typed in line for line in printed.splitlines())
