"""Links compiled models into a C program with ordinary toolchains, and runs it."""

import os
import re
import sys
from pathlib import Path

import pytest
from support.emulators import ARM_LIBC
from support.handmade import SCALE, artifact, build, run
from support.tools import OVERSUBSCRIBED, tool

from occ.targets.host import host_arch
from occ.targets.tables import BASELINE_CPU

CALLER = Path(__file__).with_name("caller.c")
WARNINGS = ("-Wall", "-Wextra", "-pedantic", "-Werror")
on_x86_linux = pytest.mark.skipif(
    (host_arch(), sys.platform) != ("x86_64", "linux"), reason="needs x86-64 Linux"
)


def link(folder, suffix, target="host", compiler=("cc",), levels=(), source=CALLER, **options):
    files = []
    for name, scale in ("first", SCALE), ("second", -SCALE):
        others = [artifact(level, name, scale) for level in levels]
        path = folder / f"{name}{suffix}"
        files.append(build(path, target, name, scale, alternatives=others, **options).name)
    libraries = ("-pthread", "-lm", "-ldl", f"-Wl,-rpath,{folder}")
    run(*compiler, *WARNINGS, "-I.", source, "-xnone", *files, *libraries, "-ocaller", cwd=folder)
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


def under_valgrind(*command):
    options = "-q", "--fair-sched=yes", "--error-exitcode=1"
    checks = "--leak-check=full", "--show-leak-kinds=all", "--errors-for-leak-kinds=all"
    return run("valgrind", *options, *checks, *command)


def test_nothing_leaks(tmp_path):
    caller = link(tmp_path, ".o", BASELINE_CPU[host_arch()], external_weights=True)
    assert under_valgrind(caller, "2", "3", "300") == "ok\n"


@pytest.fixture(scope="module")
def reuser(tmp_path_factory):
    source, folder = CALLER.with_name("reusing_tensors.c"), tmp_path_factory.mktemp("reuser")
    return link(folder, ".so", BASELINE_CPU[host_arch()], source=source)


def test_reused_structs_give_the_right_values(reuser):
    assert run(reuser, "3") == "ok\n"


def test_reused_structs_touch_no_freed_memory(reuser):
    assert under_valgrind(reuser, "3") == "ok\n"


def test_a_warmed_up_run_allocates_nothing(reuser):
    def allocations(rounds):
        report = run("valgrind", "--log-fd=1", "--fair-sched=yes", reuser, rounds)
        return re.search(r"total heap usage: (\S+) allocs", report)[1]

    assert allocations("3") == allocations("30")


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
        return run(
            "qemu-aarch64",
            "-L",
            ARM_LIBC,
            "-cpu",
            cpu,
            caller,
            "2",
            "50",
            "2",
            env=os.environ | OVERSUBSCRIBED,
        )

    tool("qemu-aarch64")
    caller = link(tmp_path, suffix, target, ("aarch64-linux-gnu-gcc",))
    assert on("max") == on("max,sve256=on") == "ok\n"
    assert on(older).endswith(f"lacks {lacking}\n")
