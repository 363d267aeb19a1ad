import shutil
import sys

import pytest
from support.handmade import SCALE, build, check

from occ.abi.metadata import read_signature
from occ.errors import OccError
from occ.runtime.library import CPURuntimeExecutor


def test_loading_a_path_again_runs_the_new_code(tmp_path):
    old = CPURuntimeExecutor(build(tmp_path / "m.so"))
    new = CPURuntimeExecutor(build(tmp_path / "m.so", scale=2 * SCALE))
    check(old)
    check(new, scale=2 * SCALE)


def test_any_file_name_and_prefix(tmp_path, monkeypatch):
    build(tmp_path / "m.so", name="Other_7").rename(tmp_path / "-modèle 1")
    monkeypatch.chdir(tmp_path)
    check(CPURuntimeExecutor("-modèle 1"))


@pytest.mark.parametrize(("target", "name"), [("neoverse-n1", "m.so"), ("apple-m1", "m.dylib")])
def test_reads_other_targets_and_notices_truncation(tmp_path, target, name):
    path = build(tmp_path / name, target)
    fields = read_signature(path)
    assert (fields["abi_version"], fields["target"], fields["arch"]) == (1, target, "aarch64")
    assert fields["inputs"][0] == {
        "name": "x",
        "dtype": 1,
        "type": "float32",
        "shape": ["rows", 16],
    }
    whole = path.read_bytes()
    for size in 10, 100, len(whole) // 2, len(whole) - 1:
        path.write_bytes(whole[:size])
        with pytest.raises(OccError, match="truncated"):
            CPURuntimeExecutor(path)


def test_refuses_what_it_cannot_run(tmp_path):
    (tmp_path / "empty").touch()
    newer = build(tmp_path / "newer.so")
    newer.write_bytes(newer.read_bytes().replace(b'"abi_version": 1', b'"abi_version": 9'))
    foreign = "apple-m1" if sys.platform == "linux" else "haswell"
    for path, message in {
        tmp_path / "absent": "No such file",
        tmp_path / "empty": "not a library that occ compiled",
        sys.executable: "not a library that occ compiled",
        newer: "ABI version 9",
        build(tmp_path / "foreign.so", foreign): f"compiled for {foreign}",
        build(tmp_path / "m.o"): "cannot load it as a shared library",
    }.items():
        with pytest.raises(OccError, match=message):
            CPURuntimeExecutor(path)


def test_external_weights(tmp_path, monkeypatch):
    (tmp_path / "built").mkdir()
    build(tmp_path / "built/m.so", external_weights=True)
    folder = (tmp_path / "built").rename(tmp_path / "moved")
    library, weights = folder / "m.so", folder / "m.so.weights"
    assert SCALE.tobytes() not in library.read_bytes()
    (tmp_path / "link.so").symlink_to(library)
    check(CPURuntimeExecutor(tmp_path / "link.so"))

    whole = weights.read_bytes()
    build(tmp_path / "other.so", external_weights=True, scale=-SCALE)
    for content, message in {
        whole[:-1]: "truncated",
        b"": "truncated",
        b"x" * len(whole): "not an occ weights file",
        whole[:8] + b"\2" + whole[9:]: "another version",
        (tmp_path / "other.so.weights").read_bytes(): "different model",
    }.items():
        weights.write_bytes(content)
        with pytest.raises(OccError, match=f"m.so.weights: .*{message}"):
            CPURuntimeExecutor(library)

    weights.write_bytes(whole)
    shutil.move(weights, tmp_path)
    with pytest.raises(OccError, match=r"m\.so\.weights: No such file"):
        CPURuntimeExecutor(library)
    monkeypatch.setenv("OCC_WEIGHTS_DIR", str(tmp_path))
    check(CPURuntimeExecutor(library))
