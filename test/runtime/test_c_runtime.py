"""Tests of the C runtime's parts that a model cannot reach on its own."""

import sys
from pathlib import Path

import pytest
from backend.handmade import run

import occ.runtime

SOURCES = Path(occ.runtime.__file__).with_name("c")


def program(folder, source):
    run("cc", "-O2", "-D_GNU_SOURCE", f"-I{SOURCES}", source, "-pthread", "-o", folder / "program")
    return folder / "program"


def test_every_task_runs_once_whether_workers_spin_or_sleep(tmp_path):
    stress = program(tmp_path, Path(__file__).with_name("pool_stress.c"))
    for threads in "2", "7":
        assert run(stress, threads) == "ok\n"


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 16),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "350000 100000"}, 3),
        ("0::/outside/the/container", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("4:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "200", "cpu/cpu.cfs_period_us": "100"}, 2),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 16),
    ],
)
def test_a_containers_quota(tmp_path, groups, files, cores):
    main = 'int main(void) { printf("%d", within_quota(16, "groups", ".")); }'
    sources = {"groups": f"5:cpuset:/\n{groups}", "main.c": f'#include "cores.h"\n{main}'}
    for name, text in (files | sources).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert run(program(tmp_path, tmp_path / "main.c"), cwd=tmp_path) == str(cores)
