import ctypes
import platform
import subprocess
import sys
from types import SimpleNamespace

import llvmlite.binding as llvm
import pytest

from occ.errors import UsageError
from occ.targets import TargetArch, tables
from occ.targets.host import host_arch, host_spelling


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


@pytest.fixture
def detect(monkeypatch):
    """The host's spelling on a simulated machine, whose C library has the given functions."""

    def spelling(system, machine, cpu, **functions):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", system)
            patch.setattr(platform, "machine", lambda: machine)
            patch.setattr(llvm, "get_host_cpu_name", lambda: cpu)
            patch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(**functions))
            return TargetArch.named(host_spelling()).spelling

    return spelling


@pytest.mark.parametrize(
    ("cpu", "features", "spelling"),
    [
        ("haswell", {"avx2": False}, "haswell:linux:-avx2"),
        ("haswell", {"avx2": True, "avx": False}, "haswell:linux:-avx:-avx2:-f16c:-fma"),
        ("future", {"ssse3": True}, "x86-64:linux:+sse3:+ssse3"),
    ],
)
def test_detecting_an_x86_host(detect, monkeypatch, cpu, features, spelling):
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: features)
    assert detect("linux", "x86_64", cpu) == spelling


@pytest.mark.skipif(host_arch() != "x86_64", reason="asks cpuid")
def test_no_x86_feature_is_left_to_the_cpus_name():
    assert tables.features("x86_64").keys() <= llvm.get_host_cpu_features().keys()


# AT_HWCAP and AT_HWCAP2, as Linux gives them on these CPUs.
CORTEX_A72, NEOVERSE_N1, NEOVERSE_V1 = (0x8FF, 0), (0x10119FFF, 0), (0xDFFFFFFF, 0x1F201)


@pytest.mark.parametrize(
    ("cpu", "hwcaps", "sve_bytes", "changes"),
    [
        ("neoverse-n1", NEOVERSE_N1, -1, ""),
        ("neoverse-n1", CORTEX_A72, -1, ":-dotprod:-fullfp16:-lse:-rdm"),
        ("neoverse-v1", NEOVERSE_V1, 32, ""),
        ("neoverse-v1", NEOVERSE_V1, 16, ":-sve"),
        ("neoverse-v1", (NEOVERSE_V1[0], 0), 32, ":-bf16:-i8mm"),
        ("neoverse-v2", NEOVERSE_N1, -1, ":-bf16:-fp16fml:-i8mm:-sve:-sve2"),
        ("cortex-a72", NEOVERSE_N1, -1, ":+dotprod:+fullfp16:+lse:+rdm"),
    ],
)
def test_an_arm_linux_host_has_what_its_kernel_reports(detect, cpu, hwcaps, sve_bytes, changes):
    libc = {"getauxval": lambda key: hwcaps[(16, 26).index(key)], "prctl": lambda *_: sve_bytes}
    assert detect("linux", "aarch64", cpu, **libc) == f"{cpu}:linux{changes}"


@pytest.mark.parametrize(
    ("cpu", "reported", "spelling"),
    [
        ("apple-m3", [b"FEAT_I8MM", b"FEAT_BF16"], "apple-m3:macos"),
        ("apple-m3", [], "apple-m3:macos:-bf16:-i8mm"),
        ("generic", [b"FEAT_I8MM"], "apple-m1:macos:+i8mm"),
    ],
)
def test_a_mac_has_what_its_kernel_reports(detect, cpu, reported, spelling):
    def sysctlbyname(key, value, *_):
        value[0] = key.removeprefix(b"hw.optional.arm.") in reported

    assert detect("darwin", "arm64", cpu, sysctlbyname=sysctlbyname) == spelling


def test_a_named_target_needs_no_llvm():
    script = "import sys, occ.targets as t; t.TargetArch.known(); print('llvmlite' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
