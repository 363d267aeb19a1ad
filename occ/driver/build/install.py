"""Puts a compile's files in place, once it is sure that this loses nothing of the user's."""

import filecmp
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from occ.driver.build.side_files import check_side_file
from occ.driver.dumps.edits import Kept, keep_edits, location
from occ.driver.staging import check_destination, check_not_read, find_same, publish
from occ.errors import UsageError


def install(
    moves: Mapping[Path, Path],
    stale: Sequence[Path],
    read: Sequence[Path],
    named: Collection[Path],
    dump_folder: Path,
) -> list[Kept]:
    """`publish`, for a compile that has `read` some files.

    `named` are those of the new files whose destinations the user chose. The rest are side files.
    """
    _check_apart(moves)
    moves = {
        new: path
        for new, path in moves.items()
        if new in named or not (find_same(path, read) and filecmp.cmp(new, path, shallow=False))
    }
    for new, path in moves.items():
        check_not_read(path, read)
        check_destination(path)
        if new not in named:
            check_side_file(new, path)
    stale = [path for path in stale if not find_same(path, read)]
    kept = keep_edits(moves, stale, dump_folder)
    publish(moves, stale)
    return kept


def _check_apart(moves: Mapping[Path, Path]) -> None:
    """Refuses two different files for one place, and a file where another needs a folder."""
    folders = {folder for path in moves.values() for folder in location(path).parents}
    first: dict[Path, Path] = {}
    for new, path in moves.items():
        other = first.setdefault(location(path), new)
        if location(path) in folders or (
            other != new and not filecmp.cmp(new, other, shallow=False)
        ):
            raise UsageError(
                f"{path}: two of this compile's outputs would have that name",
                "another name for the output, the depfile or the dump folder",
            )
