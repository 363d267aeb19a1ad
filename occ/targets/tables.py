"""The contents of cpus.toml and features.toml."""

import tomllib
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

BASELINE_FEATURE = {"x86_64": "sse2", "aarch64": "neon"}
BASELINE_CPU = {"x86_64": "x86-64", "aarch64": "aarch64"}


@cache
def _table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text("utf-8"))


@cache
def cpus() -> dict[str, dict[str, Any]]:
    return {
        name: {"arch": arch, **entry}
        for arch in BASELINE_CPU
        for entry in _table("cpus")[arch]["cpus"]
        for name in entry["names"]
    }


def listed_cpus() -> list[str]:
    return _table("cpus")["listed"]


def costs(cpu: str) -> dict[str, Any]:
    return _table("cpus")["costs"] | cpus()[cpu].get("costs", {})


def features(arch: str) -> dict[str, dict[str, Any]]:
    return _table("features")[arch]


def with_implied(arch: str, names: Iterable[str]) -> frozenset[str]:
    found = {BASELINE_FEATURE[arch]}
    for name in names:
        found |= {name, *with_implied(arch, features(arch)[name].get("implies", ()))}
    return frozenset(found)


def vector_unit(cpu: str, present: frozenset[str]) -> dict[str, int]:
    entry = cpus()[cpu]
    units = _table("cpus")[entry["arch"]]["units"]
    shape = next(unit["shape"] for unit in units if unit["feature"] in present)
    if "sve" in present and "sve_bytes" in entry:
        return shape | {"vector_bytes": entry["sve_bytes"]}
    return shape
