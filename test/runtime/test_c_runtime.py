"""Tests of the C runtime's parts that a model cannot reach on its own."""

import sys
from pathlib import Path

import pytest
from support.handmade import run

import occ.runtime

SOURCES = Path(occ.runtime.__file__).with_name("c")


def program(folder, source):
    headers = f"-I{SOURCES}", f"-I{folder}"
    run("cc", "-O2", "-D_GNU_SOURCE", *headers, source, "-pthread", "-o", folder / "program")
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


# The arguments are the keys and values that sysctl knows.
A_MAC = """
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#undef __APPLE__
#define __APPLE__ 1
static char **known;
static int sysctlbyname(const char *key, void *value, size_t *size, void *new, size_t new_size) {
    char **each = known;
    while (*each && strcmp(*each, key)) each += 2;
    if (!*each) return -1;
    if (strstr(key, "name")) strcpy(value, each[1]);
    else *(int *)value = atoi(each[1]);
    return 0;
}
#include "cores.h"
int main(int count, char **arguments) { known = arguments + 1, printf("%d", default_threads()); }
"""


def test_a_mac_uses_every_level_of_fast_cores(tmp_path):
    def threads(*levels):
        known = {"hw.logicalcpu": sum(count for _, count in levels) or 8}
        for number, (name, count) in enumerate(levels):
            known |= {f"hw.perflevel{number}.logicalcpu": count}
            known |= {f"hw.perflevel{number}.name": name} if name else {}
        return int(run(mac, *(str(x) for pair in known.items() for x in pair)))

    (tmp_path / "sys").mkdir()
    (tmp_path / "sys/sysctl.h").touch()
    (tmp_path / "main.c").write_text(A_MAC)
    mac = program(tmp_path, tmp_path / "main.c")
    assert threads(("Performance", 8), ("Efficiency", 2)) == 8
    assert threads(("Super", 6), ("Performance", 12)) == 18
    assert threads(("Super", 2), ("Performance", 4), ("Efficiency", 6)) == 6
    assert threads((None, 4), (None, 4)) == 4
    assert threads() == 8
