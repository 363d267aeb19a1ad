"""CPURuntimeExecutor: runs a compiled shared library."""

import ctypes
import itertools
import os
from pathlib import Path

from occ.abi.metadata import Metadata, read_signature
from occ.errors import OccError
from occ.runtime.api import Api
from occ.runtime.model import Model
from occ.targets.host import host_arch, host_os

_load_numbers = itertools.count(1)
_first_loaded: dict[Path, int] = {}  # the inode that each path had


class CPURuntimeExecutor(Model):
    """A library that `occ compile` wrote, under any file name and with any symbol prefix."""

    def __init__(
        self, path: str | os.PathLike[str], threads: int | None = None, device: str | None = None
    ) -> None:
        fields = read_signature(path)
        if (fields["arch"], fields["os"]) != (host_arch(), host_os()):
            raise OccError(
                f"{path}: compiled for {fields['target']} ({fields['arch']} {fields['os']}), "
                f"but this machine is {host_arch()} {host_os()}",
                "compile it with --target host",
            )
        metadata = Metadata.of(fields)
        try:
            library = _Library(Path(path).resolve())
            super().__init__(Api(library.address_of, metadata, library, device), threads)
        except (OSError, AttributeError) as error:
            reason = str(error).rpartition(": ")[2]
            raise OccError(f"{path}: cannot load it as a shared library: {reason}") from None
        except OccError as error:
            raise type(error)(f"{path}: {error.message}", error.hint) from None


class _Library:
    """Mapped for as long as this object lives."""

    _library: ctypes.CDLL | None = None

    def __init__(self, path: Path) -> None:
        self._unload = ctypes.CDLL(None).dlclose
        self._unload.argtypes = [ctypes.c_void_p]
        self._library = _load_afresh(path)

    def __del__(self) -> None:
        if self._library:
            self._unload(self._library._handle)

    def address_of(self, name: str) -> int:
        return ctypes.cast(getattr(self._library, name), ctypes.c_void_p).value or 0


def _load_afresh(path: Path) -> ctypes.CDLL:
    """Loads the file that is at `path` now.

    The loader answers a name that it has seen with the code that it already has, so each load
    needs a new name, and in the same folder for the sake of external weights.
    """
    number = next(_load_numbers)
    if host_os() == "linux":
        # glibc compares the text: spell the number in steps that lead nowhere.
        detour = "".join("./" if digit == "1" else ".//" for digit in f"{number:b}")
        return ctypes.CDLL(f"{path.parent}/{detour}{path.name}")

    # dyld compares real paths, and only a hard link has another.
    if _first_loaded.setdefault(path, path.stat().st_ino) == path.stat().st_ino:
        return ctypes.CDLL(str(path))
    link = path.with_name(f".{path.name}.{os.getpid()}.{number}")
    link.hardlink_to(path)
    try:
        return ctypes.CDLL(str(link))
    finally:
        link.unlink()
