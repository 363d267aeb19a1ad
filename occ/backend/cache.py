"""The cache that compiles share: a folder of files, each named by a digest of what it is made from.

It only ever saves time. An entry that is missing, damaged or unwritable is made again, and nothing
is locked: each entry is renamed into place whole, and two writers of one key write the same value.
"""

import hashlib
import marshal
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from occ.errors import UsageError

Value = TypeVar("Value")

VERSION = 1
_BLOCK_BYTES = 4096
_SHARE_KEPT = 0.8  # of the limit, after an eviction
# It grows by a byte for each block stored, so the folder is listed only once that is too large.
_TALLY = "tally"


def key_of(*parts: str | bytes) -> str:
    return hashlib.sha256(b"".join(map(_digest, parts))).hexdigest()


class Cache:
    """One compile's use of the cache. A value is anything that `marshal` stores, but None."""

    def __init__(self, enabled: bool = True) -> None:
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.folder = Path(os.environ.get("OCC_CACHE_DIR") or Path(home, "occ"), f"v{VERSION}")
        self.limit = _size_limit() if enabled else 0
        self.fetched: dict[str, Any] = {}
        self._expected: Callable[[], Mapping[str, Any]] = dict

    def get(self, key: str) -> Any:
        try:
            data = (self.folder / key).read_bytes() if self.limit else b""
        except OSError:
            return None
        checksum, content = data[: len(key)], data[len(key) :]
        if checksum != key_of(key, content).encode():
            return None
        with suppress(OSError):
            os.utime(self.folder / key)  # eviction goes by the time of the last use
        return marshal.loads(content)

    def put(self, key: str, value: Any) -> None:
        content = marshal.dumps(value)
        data = key_of(key, content).encode() + content
        if len(data) > self.limit * _SHARE_KEPT:
            return
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / _TALLY).open("ab", buffering=0) as tally:
                tally.write(bytes(_blocks(len(data))))
                # If the compile is killed here, the unfinished file is evicted like any other.
                with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                    file.write(data)
                os.replace(file.name, self.folder / key)
                if tally.tell() * _BLOCK_BYTES > self.limit:
                    tally.truncate(self._evict())

    def fetch(self, key: str, make: Callable[[], Value]) -> Value:
        """Gets it, or makes and puts it. Even with the cache off, this compile makes it once."""
        if key not in self.fetched:
            if (value := self._expected().get(key) or self.get(key)) is None:
                self.put(key, value := make())
            self.fetched[key] = value
        return self.fetched[key]

    def expect(self, wait: Callable[[], Mapping[str, Any]]) -> None:
        """Has `fetch` look first among what another process is fetching for this compile."""
        self._expected = wait

    def _evict(self) -> int:
        """Removes the entries that were used longest ago, and returns the blocks left."""
        entries = []
        for entry in os.scandir(self.folder):
            with suppress(OSError):  # another compile may be evicting too
                if entry.name != _TALLY:
                    entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        left = sum(_blocks(size) for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if left * _BLOCK_BYTES <= self.limit * _SHARE_KEPT:
                break
            left -= _blocks(size)
            with suppress(OSError):
                os.unlink(path)
        return left


def _size_limit() -> int:
    text = os.environ.get("OCC_CACHE_SIZE") or "1G"
    if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG]?)B?", text.upper())):
        raise UsageError(f"cannot read OCC_CACHE_SIZE '{text}'", "OCC_CACHE_SIZE=500M")
    return int(float(size[1]) * 1000 ** ("", "K", "M", "G").index(size[2]))


def _blocks(size: int) -> int:
    return -(-size // _BLOCK_BYTES)


def _digest(part: str | bytes) -> bytes:
    data = part.encode(errors="surrogateescape") if isinstance(part, str) else part
    return hashlib.sha256(data).digest()
