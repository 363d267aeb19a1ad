"""TargetArch: everything that the compiler knows about the machine it compiles for."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from occ.errors import UsageError
from occ.targets import tables
from occ.targets.dots import DOTS, Dot
from occ.targets.gpus import DEFAULT_GPUS, GPU, GPUS, METAL
from occ.targets.host import host_arch, host_spelling

APPLE_DEVICES = ("metal", "ane")
_LIBRARY_SUFFIXES = {"linux": ".so", "macos": ".dylib"}


@dataclass(frozen=True)
class Costs:
    """What the cost model knows of a CPU's speed. cpus.toml explains each."""

    fmas_per_cycle: int
    fmas_in_flight: int
    load: float
    panel_fetch: int
    row_pointers: int
    lookahead: int
    free_decoding: int
    memory_bytes_per_cycle: float
    cycles_per_cached_byte: float
    task_work: int
    parallel_work: int
    tasks_wanted: int


@dataclass(frozen=True)
class TargetArch:
    name: str
    arch: str  # "x86_64" or "aarch64"
    os: str  # "linux" or "macos"
    features: frozenset[str]  # by LLVM's names
    vector_bytes: int
    vector_registers: int
    tile_rows: int  # a contraction keeps tile_rows x tile_vectors accumulators in registers
    tile_vectors: int
    block_rows: int  # of a block product's tile, which keeps both integer and float sums
    l1_bytes: int
    l2_bytes: int  # for each core
    cache_line: int
    costs: Costs
    gpu: GPU | None = None  # runs the kernels, while the CPU runs the code around them
    uses_ane: bool = False  # Core ML runs what the Neural Engine can
    devices: tuple[str, ...] = ()  # of a Mac, for which a library has code beside the CPU's

    @staticmethod
    def named(name: str) -> "TargetArch":
        """The target spelt `CPU[:OS][:GPU][:metal][:ane][:+FEATURE][:-FEATURE]...`.

        CPU may be `host`. `gpu` stands for any Linux machine of this architecture, with the
        default GPU. `metal-only` and `ane-only` leave out the CPU's code.
        """
        cpu, *modifiers = (part.strip() for part in name.lower().split(":"))
        if cpu in APPLE_DEVICES:
            raise UsageError(f"'{cpu}' is a device of a Mac's, and not a target", f"apple-m1:{cpu}")
        if cpu == "gpu" or cpu in GPUS:
            modifiers.insert(0, DEFAULT_GPUS["HIP"] if cpu == "gpu" else cpu)
            cpu = "aarch64" if host_arch() == "aarch64" else "x86-64"
        target = TargetArch.detect_host() if cpu == "host" else _describe(cpu)
        for modifier in modifiers:
            if modifier in _LIBRARY_SUFFIXES:
                target = replace(target, os=modifier)
            elif modifier in GPUS:
                target = target.with_gpu(modifier)
            elif modifier in APPLE_DEVICES:
                devices = (x for x in APPLE_DEVICES if x in (*target.devices, modifier))
                target = replace(target, devices=tuple(devices))
            elif modifier.removesuffix("-only") in APPLE_DEVICES:
                target = target.on(modifier.removesuffix("-only"))
            elif modifier.startswith(("+", "-")):
                target = target.with_features(modifier)
            else:
                raise UsageError(
                    f"'{modifier}' in target '{name}' is neither a system nor a feature",
                    f"{cpu}:linux, {cpu}:macos or {cpu}:+FEATURE",
                )
        if (target.devices or target.device != "cpu") and not target.is_apple_silicon:
            raise UsageError(
                f"target '{name}': Metal and the Neural Engine need a Mac with Apple silicon",
                "apple-m1:metal or apple-m1:ane",
            )
        if target.devices and (target.gpu or target.uses_ane):
            raise UsageError(f"target '{name}' names both a device of its own and others beside it")
        return target

    @staticmethod
    @cache
    def detect_host() -> "TargetArch":
        return TargetArch.named(host_spelling())

    @staticmethod
    def known() -> list["TargetArch"]:
        """The common targets. `named` takes every other 64-bit CPU that LLVM knows, too."""
        return [_describe(name) for name in tables.listed_cpus()]

    def with_features(self, changes: str) -> "TargetArch":
        """This target after changes such as `+avx512vnni,-fma`, applied from left to right."""
        present, known = self.features, tables.features(self.arch)
        for change in re.findall(r"[^,\s]+", changes.lower()):
            feature = change.lstrip("+-")
            if feature not in known:
                raise _unknown(f"{self.arch} feature", feature, known, ", ".join(known))
            if not change.startswith("-"):
                present |= tables.with_implied(self.arch, [feature])
            elif feature == tables.BASELINE_FEATURE[self.arch]:
                raise UsageError(f"every {self.arch} target needs the feature '{feature}'")
            else:
                present -= {f for f in present if feature in tables.with_implied(self.arch, [f])}
        unit: dict[str, Any] = tables.vector_unit(self.name, present)
        return replace(self, features=present, **unit)

    def with_gpu(self, name: str) -> "TargetArch":
        if name.lower() not in GPUS:
            raise UsageError(f"unknown GPU '{name}'", ", ".join(GPUS))
        return replace(self, gpu=GPUS[name.lower()])

    def on(self, device: str) -> "TargetArch":
        """For the code of one of a Mac's devices, or "cpu"."""
        gpu = METAL if device == "metal" else None
        return replace(self, gpu=gpu, uses_ane=device == "ane", devices=())

    @property
    def is_apple_silicon(self) -> bool:
        return (self.arch, self.os) == ("aarch64", "macos")

    @property
    def device(self) -> str:
        """Which of a Mac's devices this code is for. Any other target's is "cpu"."""
        return "metal" if self.gpu == METAL else "ane" if self.uses_ane else "cpu"

    @property
    def parts(self) -> list["TargetArch"]:
        """What a library for this target is made of. The CPU's code comes first."""
        return [self.on(x) for x in ("cpu", *self.devices)] if self.devices else [self]

    @property
    def spelling(self) -> str:
        """What `named` turns back into this target, on any machine."""
        stock = _describe(self.name).features
        added = [f"+{feature}" for feature in sorted(self.features - stock)]
        removed = [f"-{feature}" for feature in sorted(stock - self.features)]
        gpu = [self.gpu.name] if self.gpu else []
        gpu = gpu if self.device == "cpu" else [f"{self.device}-only"]
        return ":".join([self.name, self.os, *gpu, *self.devices, *added, *removed])

    @property
    def label(self) -> str:
        """What users know the target by."""
        if self.device != "cpu":
            return f"{self.name}:{self.device}"
        return self.gpu.name if self.gpu else self.name

    def lanes(self, dtype: np.dtype) -> int:
        """Narrow types take as many lanes as the 32-bit ones that they usually meet."""
        return self.vector_bytes // max(dtype.itemsize, 4)

    def dots(self, total: np.dtype) -> list[Dot]:
        """The dot-product instructions whose sums have that type, best first."""
        usable = (d for d in DOTS if d.feature in self.features and d.total == total)
        return [d for d in usable if d.vector_bytes == self.vector_bytes]

    def dot(self, total: np.dtype) -> Dot | None:
        """The best of those that never saturate."""
        return next((d for d in self.dots(total) if not d.widening), None)

    @property
    def converts_float16(self) -> bool:
        return self.arch == "aarch64" or "f16c" in self.features

    @property
    def multiplies_by_lane(self) -> bool:
        """Whether an FMA can take one factor from a lane of a register, as NEON's can."""
        return self.arch == "aarch64" and self.vector_bytes == 16

    @property
    def has_fma(self) -> bool:
        return self.arch == "aarch64" or "fma" in self.features

    @property
    def library_suffix(self) -> str:
        return _LIBRARY_SUFFIXES[self.os]


def _describe(cpu: str) -> TargetArch:
    if cpu not in tables.cpus():
        raise _unknown("target", cpu, ["host", "gpu", *tables.cpus()], "occ targets")
    entry = tables.cpus()[cpu]
    arch, caches = entry["arch"], entry["caches"]
    features = tables.with_implied(arch, entry["features"])
    return TargetArch(
        name=cpu,
        arch=arch,
        os=entry.get("os", "linux"),
        features=features,
        l1_bytes=caches["l1"] * 1024,
        l2_bytes=caches["l2"] * 1024,
        cache_line=caches["line"],
        costs=Costs(**tables.costs(cpu)),
        gpu=None,
        uses_ane=False,
        devices=(),
        **tables.vector_unit(cpu, features),
    )


def _unknown(kind: str, name: str, choices: Iterable[str], otherwise: str) -> UsageError:
    nearest = difflib.get_close_matches(name, list(choices), n=1)
    return UsageError(f"unknown {kind} '{name}'", nearest[0] if nearest else otherwise)
