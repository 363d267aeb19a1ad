"""Writes weights, one at a time, as the bytes that compiled code reads."""

import hashlib
import struct
from pathlib import Path
from typing import BinaryIO

from occ.backend.artifact import Artifact
from occ.backend.descriptor import WeightsLayout
from occ.ir.weights import aligned, section_offsets, weight_bytes

MAGIC, VERSION = b"OCCWGHTS", 1
HEADER = struct.Struct("<8sQQ32s8x")  # magic, version, size, SHA-256; keeps the weights aligned


def write_weights(artifact: Artifact, file: BinaryIO, digest: bool = False) -> WeightsLayout:
    """Appends each variant's weights to `file`. Variants that pack them alike share one copy."""
    start, variants = file.tell(), artifact.variants
    offsets: list[int] = []
    written: dict[bytes, int] = {}
    for variant in variants:
        offset, content = file.tell() - start, hashlib.sha256()
        for weight in variant.weights:
            for data in weight_bytes(weight), bytes(aligned(weight.nbytes) - weight.nbytes):
                file.write(data)
                if digest or len(variants) > 1:
                    content.update(data)
        offsets.append(written.setdefault(content.digest(), offset))
        if offsets[-1] != offset:
            file.truncate(file.seek(start + offset))
    size = file.tell() - start
    identity = hashlib.sha256(b"".join(written)).digest()
    return WeightsLayout(offsets, size, HEADER.pack(MAGIC, VERSION, size, identity))


def write_weights_file(artifact: Artifact, path: Path) -> WeightsLayout:
    with path.open("wb") as file:
        file.write(bytes(HEADER.size))
        layout = write_weights(artifact, file, digest=True)
        file.seek(0)
        file.write(layout.header)
    return layout


def weights_size(artifact: Artifact) -> int:
    return section_offsets(artifact.weights)[-1]
