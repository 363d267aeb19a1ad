"""Puts weights into a linked dylib, so that the linker never holds them (as elf_weights.py does).

The placeholder's segment is the last before __LINKEDIT. It grows, __LINKEDIT moves back, and the
ad-hoc signature, without which macOS on ARM64 loads nothing, is made again.
"""

import hashlib
import struct
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from occ.abi import binary

SECTION = "__OCC,__weights"
MAX_BYTES = (1 << 32) - (256 << 20)  # file offsets have 32 bits, and the code needs room

_PAGE_BYTES = 1 << 14
_READ_ONLY = 1
_LC_CODE_SIGNATURE = 0x1D
# Where each kind of load command keeps offsets into __LINKEDIT.
_LINKEDIT_OFFSETS = {
    0x02: (8, 16),  # LC_SYMTAB
    0x0B: (32, 40, 48, 56, 64, 72),  # LC_DYSYMTAB
    _LC_CODE_SIGNATURE: (8,),
    0x26: (8,),  # LC_FUNCTION_STARTS
    0x29: (8,),  # LC_DATA_IN_CODE
    0x80000022: (8, 16, 24, 32, 40),  # LC_DYLD_INFO_ONLY
    0x80000033: (8,),  # LC_DYLD_EXPORTS_TRIE
    0x80000034: (8,),  # LC_DYLD_CHAINED_FIXUPS
}
_EXTENT = struct.Struct("<4Q")  # of a segment: address, size, file offset, size in the file
_EXTENT_AT, _PROTECTIONS_AT, _FIRST_SECTION_SIZE_AT = 24, 56, 112

# The signature is big-endian: a 20-byte wrapper, then a code directory that ends in page hashes.
_DIRECTORY_AT = 20
_HASHES_OFFSET_AT, _PAGE_COUNT_AT, _PAGE_SHIFT_AT = 36, 48, 59


def append_weights(path: Path, size: int, write: Callable[[BinaryIO], object]) -> None:
    """Replaces the placeholder with the `size` bytes that `write` writes."""
    image = bytearray(path.read_bytes())
    with path.open("r+b") as file:
        commands = binary.MachO(file).commands
        *_, weights, linkedit = (at for at, kind in commands.items() if kind == binary.LC_SEGMENT)
        assert image.startswith(b"__OCC\0", weights + 8)

        address, _, start, _ = _EXTENT.unpack_from(image, weights + _EXTENT_AT)
        _, _, tables_at, tables_size = _EXTENT.unpack_from(image, linkedit + _EXTENT_AT)
        span = _round_up(size, _PAGE_BYTES)
        _EXTENT.pack_into(image, weights + _EXTENT_AT, address, span, start, span)
        struct.pack_into("<2I", image, weights + _PROTECTIONS_AT, _READ_ONLY, _READ_ONLY)
        struct.pack_into("<Q", image, weights + _FIRST_SECTION_SIZE_AT, size)

        signature = bytearray()
        for at, kind in commands.items():
            for field in _LINKEDIT_OFFSETS.get(kind, ()):
                if old := struct.unpack_from("<I", image, at + field)[0]:
                    struct.pack_into("<I", image, at + field, old - tables_at + start + span)
            if kind == _LC_CODE_SIGNATURE:
                tables_size = old - tables_at
                signature = _resized_signature(image[old:], start + span + tables_size)
                struct.pack_into("<I", image, at + 12, len(signature))
        total = tables_size + len(signature)
        extent = address + span, _round_up(total, _PAGE_BYTES), start + span, total
        _EXTENT.pack_into(image, linkedit + _EXTENT_AT, *extent)

        file.truncate(file.seek(0))
        file.write(image[:start])
        write(file)
        file.write(bytes(span - size) + image[tables_at : tables_at + tables_size])
        if signature:
            _append_signature(file, signature)


def _resized_signature(old: bytearray, signed_bytes: int) -> bytearray:
    """A signature for a file of another length, with room for its hashes."""
    pages = -(-signed_bytes >> old[_PAGE_SHIFT_AT])
    signature = old[: _hashes_at(old)] + bytes(pages * hashlib.sha256().digest_size)
    struct.pack_into(">I", signature, 4, len(signature))
    struct.pack_into(">I", signature, _DIRECTORY_AT + 4, len(signature) - _DIRECTORY_AT)
    struct.pack_into(">2I", signature, _PAGE_COUNT_AT, pages, signed_bytes)
    return signature.ljust(_round_up(len(signature), 8), b"\0")


def _append_signature(file: BinaryIO, signature: bytearray) -> None:
    file.seek(0)
    pages = iter(lambda: file.read(1 << signature[_PAGE_SHIFT_AT]), b"")
    hashes = b"".join(hashlib.sha256(page).digest() for page in pages)
    file.write((signature[: _hashes_at(signature)] + hashes).ljust(len(signature), b"\0"))


def _hashes_at(signature: bytearray) -> int:
    return _DIRECTORY_AT + struct.unpack_from(">I", signature, _HASHES_OFFSET_AT)[0]


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
