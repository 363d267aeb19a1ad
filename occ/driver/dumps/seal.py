"""A checksum in a comment that ends each header and dump, by which a later compile sees an edit."""

import hashlib
import re
from dataclasses import dataclass

_SEAL = re.compile(rb"^(?://|/\*) occ wrote (.+) with SHA-256 ([0-9a-f]{64})(?: \*/)?$\n?", re.M)
UNNAMED = "the above"


@dataclass(frozen=True)
class Seal:
    name: str
    is_intact: bool


def sealed(text: str, comment: str, name: str = UNNAMED) -> bytes:
    """`comment` is one in the text's language, with `{}` for its words."""
    data = text.removesuffix("\n").encode() + b"\n"
    words = f"occ wrote {name} with SHA-256 {_digest(data)}"
    return data + f"{comment.format(words)}\n".encode()


def read_seal(data: bytes) -> Seal | None:
    """Line endings may have changed, as in a checkout on another system."""
    data = data.replace(b"\r\n", b"\n")
    start = max(data.rfind(b" occ wrote ") - 2, 0)  # searching a large dump from its top is slow
    if not (seals := list(_SEAL.finditer(data, start)) or list(_SEAL.finditer(data))):
        return None
    last = seals[-1]
    is_intact = last.end() == len(data) and last[2].decode() == _digest(data[: last.start()])
    return Seal(last[1].decode(errors="replace"), is_intact)


def without_seal(data: bytes) -> bytes:
    return _SEAL.sub(b"", data)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()
