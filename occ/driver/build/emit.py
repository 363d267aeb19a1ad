"""Hands a fully lowered program to the back end."""

import errno
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from occ.backend.artifact import Artifact
from occ.backend.cache import Cache
from occ.backend.header import c_header, c_identifier
from occ.backend.output import write_output
from occ.backend.wheel import name_and_version, write_wheel
from occ.driver.dumps.seal import sealed
from occ.driver.pipelines.steps import PassFailure
from occ.driver.staging import temporary_folder
from occ.errors import OccError, UsageError
from occ.targets import TargetArch
from occ.targets.host import host_os

_DISK_FULL = re.compile("No space left|NoSpaceLeft|quota exceeded|DiskQuota")  # in a tool's words


def check_output(path: Path, targets: Sequence[TargetArch], name: str | None) -> None:
    """Refuses, before the passes run, what the back end could not write."""
    first = targets[0]
    if name is not None and not (name.isascii() and name.isidentifier()):
        raise UsageError(f"--name '{name}' is not a C identifier", f"--name {c_identifier(name)}")
    if path.suffix.lower() == ".dylib" and first.os != "macos":
        raise UsageError(
            f"{path}: a .dylib is for macOS, but the target is {first.name} on {first.os}",
            f"-o {path.with_suffix('.so')}, or --target {first.name}:macos",
        )
    # On a Mac itself, .so is as usual a name for a library that is loaded by its path.
    if path.suffix.lower() == ".so" and first.os == "macos" != host_os():
        raise UsageError(
            f"{path}: a library for {first.name} on macOS is a Mach-O file, and not a .so",
            f"-o {path.with_suffix('.dylib')}, or --target {first.name}:linux",
        )
    if path.suffix.lower() == ".whl":
        name_and_version(path)
    for other in targets[1:]:
        if (other.arch, other.os) != (first.arch, first.os):
            raise UsageError(
                f"one library cannot serve both {first.name} ({first.arch} {first.os})"
                f" and {other.name} ({other.arch} {other.os})"
            )


def write_code(
    variants: Sequence[Artifact], path: Path, name: str | None, external_weights: bool, cache: Cache
) -> None:
    """Writes one model, compiled for each of several CPUs, and its header."""
    if path.suffix.lower() == ".whl":
        with temporary_folder() as folder:
            package, _ = name_and_version(path)
            library = folder / f"lib{package}{variants[0].target.library_suffix}"
            write_code(variants, library, name or package, external_weights, cache)
            return write_wheel(path, library, variants[0].target, variants[0].signature)
    first, *others = (replace(each, name=name or c_identifier(path.stem)) for each in variants)
    artifact = replace(first, alternatives=others, external_weights=external_weights)
    try:
        write_output(artifact, path, cache)
    except OccError as error:
        if _DISK_FULL.search(error.message):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        if error.hint or isinstance(error, UsageError):
            raise
        raise PassFailure(error.message) from None  # LLVM's doing, so the last dump reproduces it
    path.with_suffix(".h").write_bytes(sealed(c_header(artifact), "/* {} */"))
