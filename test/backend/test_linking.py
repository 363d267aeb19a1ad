"""Links compiled models into a C program with ordinary toolchains, and runs it."""

import sys
from pathlib import Path

import pytest
from backend.emulators import ARM_LIBC
from backend.handmade import SCALE, artifact, build, run, tool

from occ.targets.host import host_arch

CALLER = Path(__file__).with_name("caller.c")
WARNINGS = ("-Wall", "-Wextra", "-pedantic", "-Werror")
on_x86_linux = pytest.mark.skipif(
    (host_arch(), sys.platform) != ("x86_64", "linux"), reason="needs x86-64 Linux"
)


def link(folder, suffix, target="host", compiler=("cc",), levels=(), **options):
    files = []
    for name, scale in ("first", SCALE), ("second", -SCALE):
        others = [artifact(level, name, scale) for level in levels]
        path = folder / f"{name}{suffix}"
        files.append(build(path, target, name, scale, alternatives=others, **options).name)
    libraries = ("-pthread", "-lm", "-ldl", f"-Wl,-rpath,{folder}")
    run(*compiler, *WARNINGS, "-I.", CALLER, "-xnone", *files, *libraries, "-ocaller", cwd=folder)
    return folder / "caller"


@pytest.mark.parametrize("suffix", [".so", ".o", ".A", ".s"])
def test_two_models_share_a_program(tmp_path, suffix):
    assert run(link(tmp_path, suffix), "2", "10", "2") == "ok\n"


def test_from_cpp_with_external_weights(tmp_path):
    caller = link(tmp_path, ".o", compiler=("c++", "-xc++"), external_weights=True)
    assert run(caller, "2", "10", "2", cwd="/") == "ok\n"


def test_llvm_ir_needs_no_flags(tmp_path):
    for name, scale in ("first", SCALE), ("second", -SCALE):
        build(tmp_path / f"{name} é.ll", "host", name, scale)
        clang = (sys.executable, "-m", "ziglang", "clang", "-w", "-fPIC")
        run(*clang, "-c", f"{name} é.ll", "-o", f"{name}.o", cwd=tmp_path)
    run("cc", "-I.", CALLER, "first.o", "second.o", "-pthread", "-ldl", "-ocaller", cwd=tmp_path)
    assert run(tmp_path / "caller", "1", "1", "1") == "ok\n"


def test_eight_threads_with_a_context_each(tmp_path):
    assert run(link(tmp_path, ".o"), "8", "10000", "0") == "ok\n"


@on_x86_linux
def test_nothing_leaks(tmp_path):
    valgrind = tool("valgrind"), "-q", "--fair-sched=yes", "--error-exitcode=1"
    checks = "--leak-check=full", "--show-leak-kinds=all", "--errors-for-leak-kinds=all"
    caller = link(tmp_path, ".o", "x86-64-v2", external_weights=True)
    assert run(*valgrind, *checks, caller, "2", "3", "1000") == "ok\n"


@on_x86_linux
def test_an_older_x86_gets_a_message_or_its_own_level(tmp_path):
    def on(cpu, caller):
        return run("qemu-x86_64", "-cpu", f"{cpu},check=off", caller, "1", "2", "1")

    tool("qemu-x86_64")
    assert on("Haswell", link(tmp_path, ".so", "x86-64-v4")).startswith(
        "this model was compiled for x86-64-v4, and this CPU lacks avx512f, avx512dq"
    )
    for suffix in ".so", ".o":
        caller = link(tmp_path, suffix, "x86-64-v4", levels=["x86-64-v3"])
        assert on("Haswell", caller) == "ok\n"
        assert "x86-64-v3, and this CPU lacks avx, avx2" in on("Nehalem", caller)


@on_x86_linux
@pytest.mark.parametrize(
    ("target", "suffix", "older", "lacking"),
    [
        ("neoverse-n1", ".so", "cortex-a53", "lse, rdm, fullfp16, dotprod"),
        ("neoverse-v1", ".o", "max,sve128=on", "256-bit sve"),
        ("neoverse-v1", ".s", "neoverse-n1", "fp16fml, i8mm, bf16, 256-bit sve"),
    ],
)
def test_arm_under_emulation(tmp_path, target, suffix, older, lacking):
    def on(cpu):
        return run("qemu-aarch64", "-L", ARM_LIBC, "-cpu", cpu, caller, "2", "50", "2")

    tool("qemu-aarch64")
    caller = link(tmp_path, suffix, target, ("aarch64-linux-gnu-gcc",))
    assert on("max") == on("max,sve256=on") == "ok\n"
    assert on(older).endswith(f"lacks {lacking}\n")
