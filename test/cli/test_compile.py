import json
import pickle
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest
from support.layer_model import OCC, assert_right, contents, layer, save_layer

import occ
from occ.abi.metadata import read_signature
from occ.targets import TargetArch


def test_the_defaults_name_everything_after_the_model(command):
    Path("my modèls").mkdir()
    printed = command("compile", save_layer("my modèls/Tiny layer.v2.ONNX"))
    library = f"Tiny layer.v2{TargetArch.detect_host().library_suffix}"
    assert_right(library)
    assert "Tiny_layer_v2_run(" in Path("Tiny layer.v2.h").read_text()
    assert Path("Tiny layer.v2.steps/step3_llvm.mlir").exists()
    assert not printed.out
    for word in ("linalg", "vector", "llvm", "kernel", "of weights", "of arena", library):
        assert word in printed.err


def test_apple_m1_gets_a_mach_o_library(command):
    printed = command("compile", save_layer(), "--target", "apple-m1", "--name", "net", "-q")
    assert printed == ("", "")
    facts = read_signature("layer.dylib")
    assert (facts["arch"], facts["os"], facts["name"]) == ("aarch64", "macos", "net")


@pytest.mark.parametrize(
    ("suffix", "mark"),
    [(".o", b"\x7fELF"), (".a", b"!<arch>"), (".s", b"vfmadd"), (".ll", b"define")],
)
def test_the_suffix_chooses_the_format(command, suffix, mark):
    options = "--target", "haswell", "--no-dumps", "--json"
    report = json.loads(command("compile", save_layer(), "-o", f"out{suffix}", *options).out)
    assert mark in Path(f"out{suffix}").read_bytes()
    assert set(contents()) == {"layer.onnx", *report["files"]} and "out.h" in report["files"]
    assert report["kernels"] >= 1 and report["weight_bytes"] >= 24 * 12 * 4


def test_external_weights_and_two_levels(command):
    host = TargetArch.detect_host()
    baseline = {"x86_64": "x86-64", "aarch64": "aarch64"}[host.arch]
    targets = f"{baseline}:{host.os},host"
    command("compile", save_layer(), "-o", "a.so", "--target", targets, "--weights", "external")
    assert_right("a.so")
    assert set(read_signature("a.so")["target"].split(",")) == {baseline, host.name}
    Path("a.so.weights").unlink()
    with pytest.raises(occ.OccError, match=r"a\.so\.weights"):
        occ.load("a.so")


def test_features_adjust_the_target(command):
    command("compile", save_layer(), "-o", "a.s", "--target", "haswell", "--features", "+avx512f")
    assert "zmm" in Path("a.s").read_text()


def test_the_depfile_lists_the_model_its_data_and_the_pipeline(command):
    Path("a b").mkdir()
    external = {"save_as_external_data": True, "location": "$w#.data", "size_threshold": 64}
    Path("mine.toml").write_text(command("pipelines", "plain").out)
    options = "--pipeline", "mine.toml", "--depfile", "a.d", "--no-dumps"
    command("compile", save_layer("a b/m.onnx", **external), "-o", "a.mlir", *options)
    rule = Path("a.d").read_text().replace(" \\\n ", "").splitlines()
    assert rule[0] == r"a.mlir: a\ b/m.onnx a\ b/$$w\#.data mine.toml"
    assert rule[1:] == [r"a\ b/$$w\#.data:", "mine.toml:"]


def test_compiles_share_a_folder_and_give_the_same_bytes_in_any(tmp_path):
    first, second = tmp_path / "first", tmp_path / "another place"
    first.mkdir()
    save_layer(first / "a.onnx", seed=1), save_layer(first / "b.onnx", seed=2)
    shutil.copytree(first, second)
    jobs = [
        subprocess.Popen([*OCC, "compile", "-q", name, "-o", f"{name[0]}.so"], cwd=first)
        for name in ("a.onnx", "b.onnx")
    ]
    assert [job.wait() for job in jobs] == [0, 0]
    assert_right(first / "b.so", seed=2)
    occ.CPUCompiler().compile(second / "a.onnx", second / "a.so", dump_dir=second / "a.steps")
    assert contents(second).items() <= contents(first).items()


def unsupported_model():
    model = layer()
    model.graph.node[0].op_type, model.graph.node[2].op_type = "Foo", "Bar\x1b[2J"
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.onnx", b"", "a.onnx: the file is empty"),
        ("a.onnx", layer().SerializeToString()[:700], "cut short"),
        ("a.onnx", b"<!DOCTYPE html><html>Not found</html>", "not an ONNX model"),
        ("a.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.onnx", unsupported_model(), r"Bar\x1b[2J (1 node), Foo (1 node)"),
        ("a.onnx", pickle.dumps({}), "pickle"),
        ("a.pt", b"PK\3\4", "pickle"),
        ("a.tflite", b"TFL3", "occ reads .onnx"),
        ("a.mlir", b"func.func @f() {\r\n  retur\r\n}", "a.mlir:2:3: "),
        ("a.mlir", "func.func".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_gets_one_message_and_no_output(command, name, data, message):
    Path(name).write_bytes(data)
    error = command("compile", name, status=1).err
    assert error.startswith(f"error: {name}") and message in error
    assert list(contents()) == [name]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("--target apple-m11", 2, "try: apple-m1"),
        ("--target haswell,apple-m1", 2, "cannot serve both"),
        ("--target haswell -o a.dylib", 2, "haswell:macos"),
        ("--features +avx3", 2, "unknown"),
        ("--pipeline defualt", 2, "try: default"),
        ("--pipeline gone.toml", 2, "gone.toml: cannot read"),
        ("--pipeline plain -O2", 2, "give only one"),
        ("--shape x=24", 2, "try: --shape x=1x24"),
        ("--shape z=1x24", 2, "no input 'z'"),
        ("--shape x=-1x24", 2, "cannot read --shape"),
        ("--shape 1x24", 2, "cannot read --shape"),
        ("--dim batch=1 --dim batch=2", 2, "two different values"),
        ("--dim bach=1", 2, "'batch'"),
        ("--stop-after vectors", 2, "linalg, vector, llvm"),
        ("--entry main", 2, "picks a function of an MLIR file"),
        ("--name a-b", 2, "not a C identifier"),
        ("--no-dumps --dump-passes", 2, "contradicts"),
        ("-o a.exe", 2, "suffix"),
        ("--depfile layer.onnx", 2, "overwrite the input"),
        ("-o layer.onnx/a.so", 1, "layer.onnx is not a folder"),
        ("-o os.whl", 2, "could not import a package called os"),
        ("--dump-dir layer.onnx", 1, "not a folder"),
        ("--dump-dir layer.onnx/steps", 1, "cannot write"),
    ],
)
def test_a_bad_option_gets_one_message_and_no_output(command, arguments, status, message):
    error = command("compile", save_layer(), *arguments.split(), status=status).err
    assert message in error and error.count("error:") == 1
    assert list(contents()) == ["layer.onnx"]


def test_a_folder_is_refused_with_the_model_in_it(command):
    Path("hub/onnx").mkdir(parents=True)
    save_layer("hub/onnx/model.onnx")
    assert "try: hub/onnx/model.onnx" in command("compile", "hub", status=1).err


@pytest.mark.parametrize("shape", ["x=3X24", "x=3,24", "x=(3, 24)", "x = [3,24]"])
def test_a_shape_may_be_spelt_in_several_ways(command, shape):
    assert "tensor<3x24xf32>" in command("opt", save_layer(), "--shape", shape).out


def test_text_saved_on_windows_reads_the_same(command):
    texts = {"a.onnxtxt": onnx.printer.to_text(layer())}
    command("compile", save_layer(), "-o", "dump.mlir", "--no-dumps")
    texts["a.mlir"] = Path("dump.mlir").read_text()
    for name, text in texts.items():
        Path(name.upper()).write_text(text, "utf-8-sig", newline="\r\n")
        assert_right(occ.compile(name.upper()))
