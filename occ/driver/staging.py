"""Files are written in a scratch folder and renamed into place, so none is ever seen half done."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from occ.driver import signals
from occ.errors import OccError, UsageError


@contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """A folder that goes when the block ends, even if a signal ends it."""
    with ExitStack() as stack:
        with signals.held():
            folder = Path(tempfile.mkdtemp(prefix=".occ-", dir=parent)).absolute()
            signals.clean_up_with(stack, lambda: _remove(folder))
        yield folder


def _remove(folder: Path) -> None:
    # Twice, since a tool that has just been killed may still finish making a file.
    for _ in range(2):
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def scratch_for(destination: Path) -> Iterator[Path]:
    """A scratch folder on the file system where the folder `destination` is, or will be."""
    with ExitStack() as stack:
        with writing(destination):
            existing = next(path for path in (destination, *destination.parents) if path.exists())
            folder = stack.enter_context(temporary_folder(existing))
        yield folder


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
        folder = next(each for each in path.parents if os.path.lexists(each))  # the rest are made
        if not folder.is_dir():
            raise OSError(errno.ENOTDIR, f"{folder} is not a folder")
        if path.exists() and not path.is_file():
            raise OSError(errno.EINVAL, "it is not a regular file")
        if not os.access(folder, os.W_OK):
            raise OSError(errno.EACCES, f"the folder {folder} is read-only")


def find_same(path: Path, others: Iterable[Path]) -> Path | None:
    """The one of `others` that is the file at `path`, however either is spelt or linked."""
    if not os.path.exists(path):
        return None
    return next((other for other in others if os.path.exists(other) and path.samefile(other)), None)


def check_not_read(path: Path, read: Iterable[Path]) -> None:
    if same := find_same(path, read):
        which = "" if same == path else f" {same}"
        message = f"{path}: writing it would overwrite the input{which}"
        raise UsageError(message, "another name for the output")


def publish(moves: Mapping[Path, Path], stale: Sequence[Path] = ()) -> None:
    """Renames each file to its destination and removes the stale ones. Ctrl-C waits for it."""
    with signals.held():
        for destination in moves.values():
            with writing(destination):
                destination.parent.mkdir(parents=True, exist_ok=True)
            check_destination(destination)
        for path in set(stale) - set(moves.values()):
            with writing(path):
                path.unlink(missing_ok=True)
        for source, destination in moves.items():
            with writing(destination):
                source.replace(destination)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which becomes `path` if all goes well."""
    check_destination(path)
    with scratch_for(path.parent) as scratch:
        with writing(path):
            yield scratch / path.name
        publish({scratch / path.name: path})
