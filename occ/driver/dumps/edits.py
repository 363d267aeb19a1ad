"""Saves a user's work on dumps from the compile that replaces them."""

import filecmp
import itertools
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from occ.driver.dumps.folder import is_dump_file
from occ.driver.dumps.seal import read_seal, without_seal
from occ.driver.dumps.text import KEPT, contents_of, weights_named
from occ.driver.dumps.weights_file import is_edited, recorded_digest
from occ.driver.staging import publish, scratch_for, writing

_SUFFIXES = (".mlir", ".weights")


@dataclass(frozen=True)
class Kept:
    original: Path
    path: Path
    reason: str

    def __str__(self) -> str:
        return f"kept {self.original} as {self.path}: {self.reason}"


def keep_edits(moves: Mapping[Path, Path], stale: Sequence[Path], home: Path) -> list[Kept]:
    """Copies each dump that `publish` would lose, with its weights, to a new folder in `home`."""
    replacements: dict[Path, Path | None] = dict.fromkeys(map(location, stale))
    replacements |= {location(path): new for new, path in moves.items()}
    kept = []
    paths = [path for path in (*moves.values(), *stale) if path.suffix.lower() in _SUFFIXES]
    for folder in {location(path).parent: path.parent for path in paths}.values():
        if reasons := _at_risk(folder, replacements):
            weights = (file for path in reasons for file in weights_named(path) if file.is_file())
            copy = _copy(list(dict.fromkeys([*reasons, *weights])), home)
            kept += [Kept(path, copy / path.name, reason) for path, reason in reasons.items()]
    return kept


def location(path: Path) -> Path:
    """The one spelling of the folder entry that a rename to `path` replaces."""
    return Path(os.path.realpath(path.parent), path.name)


def _at_risk(folder: Path, replacements: Mapping[Path, Path | None]) -> dict[Path, str]:
    """The folder's dumps that a later compile could not write again, and why."""
    files = sorted(filter(Path.is_file, folder.iterdir())) if folder.is_dir() else []
    going = {p: replacements[location(p)] for p in files if location(p) in replacements}
    weights = {
        path: is_edited(path)
        for path, new in going.items()
        if recorded_digest(path) and not (new and filecmp.cmp(path, new, shallow=False))
    }
    reasons = {}
    for dump in (path for path in files if path.suffix.lower() == ".mlir"):
        if not ((dump in going or weights) and is_dump_file(dump)):
            continue
        text = contents_of(dump)
        named = [path for path in weights_named(dump) if path in weights]
        losing = [path for path in named if str(recorded_digest(path)).encode() in text]
        if dump in going and (reason := _edit_to(text, going[dump])):
            reasons[dump] = reason
        elif any(weights[path] for path in losing):
            reasons[dump] = "its weights have been edited"
        elif losing and dump not in going:
            reasons[dump] = "this compile replaces its weights"
    return reasons


def _edit_to(text: bytes, new: Path | None) -> str | None:
    if seal := read_seal(text):
        return None if seal.is_intact else "it has been edited"
    if new and without_seal(contents_of(new)) == text:
        return None
    return "it has no checksum, so it may have been edited"


def _copy(files: Sequence[Path], home: Path) -> Path:
    """Returns the folder that holds the copies, which is an earlier one if that has them all."""
    for folder in sorted(home.glob(f"{KEPT}*")):
        if _holds(folder, files):
            return folder
    folders = (home / f"{KEPT}{number}" for number in itertools.count(1))
    folder = next(folder for folder in folders if not os.path.lexists(folder))
    with scratch_for(home) as scratch, writing(folder):
        for path in files:
            shutil.copy2(path, scratch / path.name)
        publish({scratch / path.name: folder / path.name for path in files})
    return folder


def _holds(folder: Path, files: Iterable[Path]) -> bool:
    pairs = ((path, folder / path.name) for path in files)
    return all(copy.is_file() and filecmp.cmp(path, copy, shallow=False) for path, copy in pairs)
