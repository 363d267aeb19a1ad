"""Compiles LLVM modules to object files, on all cores and through the cache."""

import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from occ.backend.modules import KernelModule
from occ.backend.toolchain import Toolchain

# Starting a compiler takes as long as compiling 15 kB, so each is given several modules.
_MIN_BATCH_BYTES = 30_000


def compile_objects(tools: Toolchain, modules: Sequence[KernelModule], *flags: str) -> list[bytes]:
    keys = [tools.key(*flags, module.text) for module in modules]
    objects = {key: tools.cache.get(key) for key in keys}
    missing = {key: module.text for key, module in zip(keys, modules) if objects[key] is None}

    def compile_batch(batch: list[str]) -> None:
        with tempfile.TemporaryDirectory(prefix="occ-") as folder:
            for key in batch:
                Path(folder, f"{key}.ll").write_text(missing[key], "utf-8")
            tools.clang("-emit-obj", *flags, *(f"{key}.ll" for key in batch), cwd=Path(folder))
            for key in batch:
                objects[key] = Path(folder, f"{key}.o").read_bytes()
                tools.cache.put(key, objects[key])

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(compile_batch, _batches(missing, cores or 1)))
    return [_named(objects[key], module.names) for key, module in zip(keys, modules)]


def _batches(texts: dict[str, str], cores: int) -> list[list[str]]:
    """They shrink as the work runs out, so that the cores finish together."""
    batches: list[list[str]] = []
    left, room = sum(map(len, texts.values())), 0
    for key in sorted(texts, key=lambda key: -len(texts[key])):
        if room <= 0:
            batches.append([])
            room = max(left // (2 * cores), _MIN_BATCH_BYTES)
        batches[-1].append(key)
        left, room = left - len(texts[key]), room - len(texts[key])
    return batches


def _named(code: bytes, names: dict[str, str]) -> bytes:
    """Overwrites the placeholders in the object's table of strings, where a zero ends each."""
    for placeholder, name in names.items():
        code = code.replace(placeholder.encode(), name.encode().ljust(len(placeholder), b"\0"))
    return code
