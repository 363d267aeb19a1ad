"""Just enough of ELF and Mach-O to find a section, and to see that a file is whole."""

import os
import struct
from collections import namedtuple
from typing import BinaryIO

SIGNATURE_SECTIONS = {"linux": ".occ_signature", "macos": "__TEXT,__occ_signature"}

ELF_SECTION = struct.Struct("<IIQQQQIIQQ")
ELF_SEGMENT = struct.Struct("<IIQQQQQQ")
ElfSection = namedtuple("ElfSection", "name type flags address offset size link info align entry")
ElfSegment = namedtuple(
    "ElfSegment", "type flags offset address physical file_size memory_size alignment"
)
PT_LOAD = 1
LC_SEGMENT = 0x19

_ELF_MAGIC, _MACH_O_MAGIC = b"\x7fELF\x02\x01", b"\xcf\xfa\xed\xfe"  # 64-bit, little-endian
_ELF_HEADER = struct.Struct("<18xH12xQQ8xH2xHH")
_MACH_O_HEADER = struct.Struct("<4xI8xI12x")
_MACH_O_COMMAND = struct.Struct("<II")
_MACH_O_SEGMENT = struct.Struct("<40xQQ8xI4x")
_MACH_O_SECTION = struct.Struct("<16s16s8xQI28x")
_ARCHES = {62: "x86_64", 183: "aarch64", 0x1000007: "x86_64", 0x100000C: "aarch64"}


class TruncatedError(Exception):
    pass


class Binary:
    os: str
    arch: str

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        self._contents: dict[str, tuple[int, int]] = {}

    def section(self, name: str) -> bytes | None:
        return self._read(*self._contents[name]) if name in self._contents else None

    def _require(self, offset: int, size: int) -> None:
        if offset + size > self._size:
            raise TruncatedError

    def _read(self, offset: int, size: int) -> bytes:
        self._require(offset, size)
        self._file.seek(offset)
        return self._file.read(size)

    def _unpack(self, layout: struct.Struct, offset: int) -> tuple:
        return layout.unpack(self._read(offset, layout.size))

    def _table(self, layout: struct.Struct, offset: int, count: int) -> dict[int, tuple]:
        rows = layout.iter_unpack(self._read(offset, count * layout.size))
        return {offset + index * layout.size: row for index, row in enumerate(rows)}


class Elf(Binary):
    """`segments` is keyed by where each header is; `sections` gives that beside each header."""

    os = "linux"

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        machine, segments_at, sections_at, segments, sections, names = self._unpack(_ELF_HEADER, 0)
        self.arch = _ARCHES.get(machine, "unknown")
        table = self._table(ELF_SEGMENT, segments_at, segments)
        self.segments = {at: ElfSegment(*row) for at, row in table.items()}
        for segment in self.segments.values():
            self._require(segment.offset, segment.file_size)

        table = self._table(ELF_SECTION, sections_at, sections)
        headers = [(at, ElfSection(*row)) for at, row in table.items()]
        strings = b""
        if names < len(headers):
            strings = self._read(headers[names][1].offset, headers[names][1].size)
        self.sections = {_text(strings[s.name :]): (at, s) for at, s in headers}
        self._contents = {name: (s.offset, s.size) for name, (_, s) in self.sections.items()}


class MachO(Binary):
    """`commands` gives the kind of each load command, by where it is."""

    os = "macos"

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        cpu, commands = self._unpack(_MACH_O_HEADER, 0)
        self.arch = _ARCHES.get(cpu, "unknown")
        self.commands: dict[int, int] = {}
        position = _MACH_O_HEADER.size
        for _ in range(commands):
            command, length = self._unpack(_MACH_O_COMMAND, position)
            if length < _MACH_O_COMMAND.size:
                raise TruncatedError
            self.commands[position] = command
            if command == LC_SEGMENT:
                offset, size, count = self._unpack(_MACH_O_SEGMENT, position)
                self._require(offset, size)
                sections = self._table(_MACH_O_SECTION, position + _MACH_O_SEGMENT.size, count)
                for name, segment, size, offset in sections.values():
                    self._contents[f"{_text(segment)},{_text(name)}"] = offset, size
            position += length


def parse(file: BinaryIO) -> Binary | None:
    magic = file.read(len(_ELF_MAGIC))
    if magic == _ELF_MAGIC:
        return Elf(file)
    return MachO(file) if magic.startswith(_MACH_O_MAGIC) else None


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
