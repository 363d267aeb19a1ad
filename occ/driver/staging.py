"""Files are written in a scratch folder and renamed into place, so none is ever seen half done."""

import errno
import os
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from occ.errors import OccError


@contextmanager
def scratch_for(destination: Path) -> Iterator[Path]:
    """A scratch folder on the file system where the folder `destination` is, or will be."""
    existing = next(path for path in (destination, *destination.parents) if path.exists())
    with writing(destination):
        scratch = tempfile.TemporaryDirectory(prefix=".occ-", dir=existing)
    with scratch as name:
        yield Path(name).absolute()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OccError(f"{path}: cannot write: {error.strerror or error}") from None


def check_destination(path: Path) -> None:
    """Refuses, before any work is done, a file that could not be put in place."""
    with writing(path):
        if path.is_dir():
            raise OSError(errno.EISDIR, "it is a folder")
        if not path.parent.is_dir():
            raise OSError(errno.ENOENT, f"there is no folder {path.parent}")
        if path.exists() and not path.is_file():
            raise OSError(errno.EINVAL, "it is not a regular file")
        if not os.access(path.parent, os.W_OK):
            raise OSError(errno.EACCES, f"the folder {path.parent} is read-only")


def publish(moves: Mapping[Path, Path], stale: Sequence[Path] = ()) -> None:
    """Renames each file to its destination and removes the stale ones. Ctrl-C waits for it."""
    for destination in moves.values():
        with writing(destination):
            destination.parent.mkdir(parents=True, exist_ok=True)
        check_destination(destination)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        for path in set(stale) - set(moves.values()):
            with writing(path):
                path.unlink(missing_ok=True)
        for source, destination in moves.items():
            with writing(destination):
                source.replace(destination)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which becomes `path` if all goes well."""
    check_destination(path)
    with scratch_for(path.parent) as scratch:
        with writing(path):
            yield scratch / path.name
        publish({scratch / path.name: path})
