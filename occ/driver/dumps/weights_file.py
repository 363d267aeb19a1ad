"""The file beside a dump that holds its weights. docs/formats.md gives the layout."""

import hashlib
import json
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from occ.errors import OccError
from occ.ir.weights import ALIGNMENT, Weight, aligned, section_offsets

MAGIC, VERSION = b"OCCDUMPW", 1
_HEADER = struct.Struct("<8sQQQ32s")  # magic, version, the index's offset and size, SHA-256
_REMEDY = "compile the model again, to write the dumps and their weights together"


@dataclass(frozen=True)
class WeightsFile:
    path: Path
    digest: str
    weights: Mapping[str, Weight]

    def find(self, weights: Mapping[str, Weight]) -> dict[str, str] | None:
        """What each weight is called in this file, if all are in it. Passes may rename them."""
        stored = {weight.load: name for name, weight in self.weights.items()}
        if not all(weight.load in stored for weight in weights.values()):
            return None
        return {name: stored[weight.load] for name, weight in weights.items()}


def write_weights(path: Path, weights: Mapping[str, Weight]) -> WeightsFile:
    """Writes one weight at a time."""
    index, digest = {}, hashlib.sha256()
    with path.open("wb") as file:
        file.write(bytes(ALIGNMENT))
        for name, weight in weights.items():
            offset = file.tell()
            index[name] = {"dtype": weight.dtype.name, "shape": weight.shape, "offset": offset}
            data = np.ascontiguousarray(weight.load(), weight.dtype).reshape(-1).view(np.uint8)
            digest.update(data.data)
            file.write(data.data)
            file.write(bytes(aligned(data.size) - data.size))
        end, text = file.tell(), json.dumps(index).encode()
        digest.update(text)
        file.write(text)
        file.seek(0)
        file.write(_HEADER.pack(MAGIC, VERSION, end, len(text), digest.digest()))
    return WeightsFile(path, digest.hexdigest(), dict(weights))


def read_from(file: WeightsFile, wait: Callable[[], None]) -> None:
    """Has the weights read from a file that is being written, and not computed again."""

    def load(offset: int, weight: Weight) -> np.ndarray:
        wait()
        return _map(file.path, ALIGNMENT + offset, weight.dtype, weight.shape)

    for offset, weight in zip(section_offsets(file.weights.values()), file.weights.values()):
        weight.redirect(partial(load, offset, weight))


def read_weights(path: Path, digest: str) -> WeightsFile:
    """Opens the weights of a dump that recorded `digest`."""
    with path.open("rb") as file:
        magic, version, end, size, found = _read_header(file)
        if magic != MAGIC:
            raise OccError(f"{path}: not the weights file of a dump", _REMEDY)
        if version > VERSION:
            message = f"weights format {version} needs a newer occ; this one reads {VERSION}"
            raise OccError(f"{path}: {message}")
        if path.stat().st_size != end + size:
            raise OccError(f"{path}: the weights file is truncated or damaged", _REMEDY)
        if found.hex() != digest:
            raise OccError(f"{path}: these weights belong to another compile's dumps", _REMEDY)
        file.seek(end)
        text = file.read()
    try:
        return WeightsFile(path, digest, _indexed(path, json.loads(text), end))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise OccError(f"{path}: the weights file's index is damaged", _REMEDY) from None


def recorded_digest(path: Path) -> str | None:
    """None if `path` is not the weights file of a dump."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        magic, *_, digest = _read_header(file)
    return digest.hex() if magic == MAGIC else None


def is_edited(path: Path) -> bool:
    """Whether the file is other than `write_weights` left it."""
    try:
        stored, digest = read_weights(path, recorded_digest(path) or ""), hashlib.sha256()
    except OccError:
        return True
    for weight in stored.weights.values():
        digest.update(weight.load().reshape(-1).view(np.uint8).data)
    with path.open("rb") as file:
        file.seek(_read_header(file)[2])
        digest.update(file.read())
    return digest.hexdigest() != stored.digest


def _read_header(file: BinaryIO) -> tuple[bytes, int, int, int, bytes]:
    return _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))


def _indexed(path: Path, index: Mapping[str, Any], end: int) -> dict[str, Weight]:
    weights = {}
    for name, entry in index.items():
        dtype, shape = np.dtype(entry["dtype"]), tuple(entry["shape"])
        weights[name] = Weight(
            name, dtype, shape, partial(_map, path, entry["offset"], dtype, shape)
        )
        if not 0 <= entry["offset"] <= end - weights[name].nbytes:
            raise ValueError(name)
    return weights


def _map(path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    # A mapping of its own for each use, so that the pages leave with the array.
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.asarray(np.memmap(path, dtype, "r", offset, shape or (1,))).reshape(shape)
