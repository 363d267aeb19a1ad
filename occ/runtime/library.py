"""CPURuntimeExecutor: runs a compiled shared library."""

import ctypes
import itertools
import mmap
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from occ.abi.metadata import Metadata, read_signature
from occ.errors import OccError
from occ.runtime.api import Api
from occ.runtime.model import PICKLE_VERSION, Model, check_pickle_version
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
        metadata, self._device = Metadata.of(fields), device
        try:
            self._files: _Files | None = _Files(Path(path).resolve())
            library = _Library(Path(path).resolve())
            super().__init__(Api(library.address_of, metadata, library, device), threads)
        except (OSError, AttributeError) as error:
            reason = str(error).rpartition(": ")[2]
            raise OccError(f"{path}: cannot load it as a shared library: {reason}") from None
        except OccError as error:
            raise type(error)(f"{path}: {error.message}", error.hint) from None

    def close(self) -> None:
        super().close()
        self._files = None

    def __reduce__(self) -> tuple:
        """The copy holds the library itself, and so needs no file where it is unpickled."""
        if not self._files:
            raise OccError("the model is closed")
        return _unpickled, (PICKLE_VERSION, self._files.contents(), self._threads, self._device)


def _unpickled(
    version: int, files: Mapping[str, bytes], threads: int, device: str | None
) -> CPURuntimeExecutor:
    check_pickle_version(version)
    folder = Path(tempfile.mkdtemp(prefix="occ-"))
    paths = [folder / Path(name).name for name in files]
    with ExitStack() as stack:
        stack.callback(_remove, folder, os.getpid())
        for path, content in zip(paths, files.values()):
            path.write_bytes(content)
        model = CPURuntimeExecutor(paths[0], threads, device)
        if len(paths) > 1:  # each new context maps the weights by their name
            weakref.finalize(model, stack.pop_all().close)
    return model


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class _Files:
    """A library and any external weights, kept open since a rebuild may replace them."""

    def __init__(self, library: Path) -> None:
        paths = filter(Path.is_file, (library, library.with_name(f"{library.name}.weights")))
        self._descriptors = {path.name: os.open(path, os.O_RDONLY) for path in paths}
        for descriptor in self._descriptors.values():
            weakref.finalize(self, os.close, descriptor)

    def contents(self) -> dict[str, bytes]:
        def read(descriptor: int) -> bytes:
            with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as mapped:
                return mapped[:]

        return {name: read(descriptor) for name, descriptor in self._descriptors.items()}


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
