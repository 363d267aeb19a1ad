"""What a dump's text shows without being parsed, since an edit may have left it unparsable."""

import os
import re
from pathlib import Path

from occ.driver.dumps.weights_file import recorded_digest

KEPT = "edited-"  # with a number, a sub-folder of dumps that a compile has set aside
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
# Strings and comments match too, so that what they hold is passed over.
_VERSION = re.compile(rf"{_STRING}|//.*|\bocc\.dump_version\s*=\s*(\d+)")
_WEIGHTS_FILE = re.compile(rf"\bfile\s*=\s*({_STRING})".encode())


def dump_version(text: str) -> int | None:
    """None if the text is not a dump's."""
    matches = _VERSION.finditer(text) if "occ.dump_version" in text else ()
    return next((int(match[1]) for match in matches if match[1]), None)


def is_dump(text: str) -> bool:
    return dump_version(text) is not None


def weights_named(dump: Path) -> list[Path]:
    """The files beside a dump that it names, which may be missing."""
    text = contents_of(dump)
    start = text.find(b"occ.weights")
    names = map(_unquoted, _WEIGHTS_FILE.findall(text, start) if start >= 0 else ())
    return [dump.parent / name for name in names if re.fullmatch(r"[^/\0]+", name)]


def find_weights(named: Path, digests: str) -> Path:
    """The weights file that a dump means, whose digest is among `digests`.

    That is the one named, unless a compile has replaced it since, and set the old one aside.
    """
    places = [named, *(folder / named.name for folder in sorted(named.parent.glob(f"{KEPT}*")))]
    return next((p for p in places if (found := recorded_digest(p)) and found in digests), named)


def contents_of(path: Path) -> bytes:
    """Empty if the file cannot be read, as when another compile has just removed it."""
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def _unquoted(string: bytes) -> str:
    def character(escape: re.Match[bytes]) -> bytes:
        return bytes.fromhex(escape[1].decode()) if escape[1] else escape[2]

    return os.fsdecode(re.sub(rb"\\(?:([0-9A-Fa-f]{2})|(.))", character, string[1:-1]))
