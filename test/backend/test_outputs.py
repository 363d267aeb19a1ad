import re
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.handmade import SCALE, artifact, build, check, run

from occ.abi.metadata import read_signature
from occ.abi.signature import TensorSpec
from occ.backend.header import c_header, c_identifier
from occ.backend.modules import KernelModule
from occ.backend.output import write_output
from occ.errors import OccError, UsageError
from occ.ir.weights import Weight
from occ.runtime.library import CPURuntimeExecutor
from occ.targets.host import host_arch


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("skylake-avx512", r"vfmadd\w+\s.*%zmm"),
        ("haswell", r"vfmadd\w+\s.*%ymm"),
        ("haswell:-fma", r"vmulps\s.*%ymm"),
        ("apple-m1", r"fmla\.4s"),
        ("neoverse-v1", r"fm(la|ad)\s+z\d+\.s"),
    ],
)
def test_assembly_uses_the_targets_vectors(tmp_path, target, instruction):
    text = build(tmp_path / "m.s", target).read_text()
    assert re.search(instruction, text[text.index("scale_row:") :])


@pytest.mark.parametrize(
    ("target", "name"),
    [
        *(("haswell", f"m.{suffix}") for suffix in ("so", "o", "a", "s", "ll")),
        *(("apple-m1", f"m.{suffix}") for suffix in ("dylib", "o", "a")),
        ("x86-64-v3:macos", "m.dylib"),
    ],
)
def test_same_bytes_in_any_folder_and_no_other_files(tmp_path, target, name):
    contents = []
    for folder in tmp_path / "a", tmp_path / "a longer näme":
        folder.mkdir()
        written = write_output(artifact(target), folder / name)
        assert sorted(folder.iterdir()) == written
        contents.append([path.read_bytes() for path in written])
    assert contents[0] == contents[1]
    assert SCALE.tobytes() in contents[0][-1]


def test_a_library_exports_only_its_api(tmp_path):
    library = build(tmp_path / "libm 1.so", "haswell", "m")
    symbols = run("readelf", "-W", "--dyn-syms", library).splitlines()
    exported = {line.split()[-1] for line in symbols if "GLOBAL" in line and " UND " not in line}
    assert exported == {"m_create", "m_run", "m_error", "m_destroy", "m_signature"}
    headers = run("readelf", "-W", "-d", "-l", library)
    assert "soname: [libm 1.so]" in headers
    assert re.search(r"GNU_STACK.* RW  ", headers)
    assert all(re.match(r"lib(c|m|dl|pthread)\.", n) for n in re.findall(r"ary: \[(.*)\]", headers))


def test_a_dylib_needs_only_libsystem(tmp_path):
    content = build(tmp_path / "m.dylib", "apple-m1").read_bytes()
    names = set(re.findall(rb"[@/][\w/.]+\.dylib", content))
    assert names == {b"@rpath/m.dylib", b"/usr/lib/libSystem.B.dylib"}


@pytest.mark.skipif(sys.platform != "linux", reason="tests GNU strip")
def test_a_stripped_library_keeps_its_weights(tmp_path):
    run("strip", library := build(tmp_path / "m.so"))
    check(CPURuntimeExecutor(library))


@pytest.mark.skipif(host_arch() != "x86_64", reason="uses x86-64 levels")
def test_levels_are_tried_best_first_and_share_equal_weights(tmp_path):
    levels = [artifact("x86-64-v2", scale=-SCALE), artifact("x86-64:+sse3")]
    library = build(tmp_path / "m.so", "x86-64", alternatives=levels)
    assert read_signature(library)["target"] == "x86-64-v2,x86-64,x86-64"
    assert library.read_bytes().count(SCALE.tobytes()) == 1
    check(CPURuntimeExecutor(library), scale=-SCALE)


def test_large_weights_are_loaded_one_at_a_time(tmp_path):
    class Counted(np.ndarray):
        alive = 0

        def __del__(self):
            Counted.alive -= self.base is None

    def load():
        assert Counted.alive == 0
        Counted.alive += 1
        return Counted(shape, np.uint8)

    shape, model = (12 << 20,), artifact()
    large = [Weight(f"w{index}", np.dtype(np.uint8), shape, load) for index in range(3)]
    check(CPURuntimeExecutor(build(tmp_path / "m.so", weights=[*model.weights, *large])))


def test_names_stay_text(tmp_path):
    name = 'a */ #error "\\\n??/\n/* %s é\u202e'
    model = artifact()
    inputs = (TensorSpec(name, 1, (name, 16)), *model.signature.inputs[1:])
    model = replace(model, signature=replace(model.signature, inputs=inputs))
    write_output(model, tmp_path / "m.so")
    assert CPURuntimeExecutor(tmp_path / "m.so").signature == model.signature
    run("cc", "-std=c99", "-Wall", "-fsyntax-only", "-xc", "-", input=c_header(model))


def test_failures_are_messages(tmp_path):
    with pytest.raises(UsageError, match="must end in one of"):
        write_output(artifact(), tmp_path / "m.exe")
    for name in "m.so", "m.o":
        with pytest.raises(OccError, match="expected"):
            write_output(artifact(modules=[KernelModule("nonsense", {})]), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("stem", "identifier"),
    [
        ("resnet50", "resnet50"),
        ("My modèle-v1.2", "My_modele_v1_2"),
        ("7b", "model_7b"),
        ("模型", "model"),
        ("timer", "timer_model"),
    ],
)
def test_c_identifier(stem, identifier):
    assert c_identifier(stem) == identifier
