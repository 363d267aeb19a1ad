import platform
import subprocess
import sys

import llvmlite.binding as llvm
import pytest

from occ.errors import UsageError
from occ.targets import TargetArch, tables
from occ.targets.host import host_spelling


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("znver5", (64, 32, 6, 4, True, ".so")),
        ("Haswell", (32, 16, 6, 2, True, ".so")),
        ("x86-64-v2:macos", (16, 16, 4, 2, False, ".dylib")),
        ("apple-m1", (16, 32, 5, 4, True, ".dylib")),
        ("neoverse-v1", (32, 32, 5, 4, True, ".so")),
        ("neoverse-v1:-sve", (16, 32, 5, 4, True, ".so")),
        ("x86-64-v4:-avx2", (32, 16, 6, 2, True, ".so")),
        ("x86-64:+avx512vnni", (64, 32, 6, 4, True, ".so")),
    ],
)
def test_descriptions(name, expected):
    t = TargetArch.named(name)
    shape = t.vector_bytes, t.vector_registers, t.tile_rows, t.tile_vectors
    assert (*shape, t.has_fma, t.library_suffix) == expected
    assert TargetArch.named(t.spelling) == t


def test_llvm_knows_every_cpu_and_feature(capfd):
    llvm.initialize_all_targets()
    for name in tables.cpus():
        target = TargetArch.named(name)
        llvm.Target.from_triple(f"{target.arch}-linux-gnu").create_target_machine(
            "generic" if name == "aarch64" else name, ",".join(f"+{f}" for f in target.features)
        )
    assert capfd.readouterr().err == ""
    assert {"haswell", "apple-m4"} <= {target.name for target in TargetArch.known()}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hasswell", "try: haswell"),
        ("", "try: occ targets"),
        ("haswell:+avx512vni", "try: avx512vnni"),
        ("haswell:windows", "neither a system nor a feature"),
        ("apple-m1:-neon", "needs the feature"),
    ],
)
def test_mistakes(name, message):
    with pytest.raises(UsageError, match=message):
        TargetArch.named(name)


@pytest.mark.parametrize(
    ("system", "machine", "cpu", "features", "spelling"),
    [
        ("linux", "x86_64", "haswell", {"avx2": False}, "haswell:linux:-avx2"),
        ("linux", "x86_64", "future", {"ssse3": True}, "x86-64:linux:+sse3:+ssse3"),
        ("linux", "aarch64", "neoverse-v2", {"sve": False}, "neoverse-v2:linux:-sve:-sve2"),
        ("linux", "aarch64", "apple-m1", {}, "apple-m1:linux"),
        ("darwin", "arm64", "apple-m3", None, "apple-m3:macos"),
        ("darwin", "arm64", "generic", None, "apple-m1:macos"),
    ],
)
def test_detecting_a_host(monkeypatch, system, machine, cpu, features, spelling):
    def probe():
        if features is None:
            raise RuntimeError
        return features

    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: cpu)
    monkeypatch.setattr(llvm, "get_host_cpu_features", probe)
    assert TargetArch.named(host_spelling()).spelling == spelling


def test_a_named_target_needs_no_llvm():
    script = "import sys, occ.targets as t; t.TargetArch.known(); print('llvmlite' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
