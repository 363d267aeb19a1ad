"""Puts weights into a finished ELF file.

An assembler and a linker each hold two or three copies of what passes through them. So they see
only a placeholder, in a section that a library maps last, and its headers are then pointed at the
real weights, which go straight to the end of the file.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from occ.abi import binary
from occ.ir.weights import ALIGNMENT

# x86-64 linkers keep `.lrodata` out of the 2 GB that ordinary code and data have to fit in.
SECTION = ".lrodata.occ_weights"
_PAGE_BYTES = 1 << 16  # the largest that ARM64 Linux uses
_HUGE_PAGE_BYTES = 2 << 20

LINKER_SCRIPT = f"""
SECTIONS {{ {SECTION} ALIGN({_PAGE_BYTES}) : {{ KEEP(*({SECTION})) }} }} INSERT AFTER .bss;
"""


def append_weights(path: Path, size: int, write: Callable[[BinaryIO], object]) -> None:
    """Replaces the placeholder with the `size` bytes that `write` writes."""
    with path.open("r+b") as file:
        elf = binary.Elf(file)
        place, section = elf.sections[SECTION]
        segments = {
            at: segment
            for at, segment in elf.segments.items()
            if segment.type == binary.PT_LOAD and segment.address >= section.address
        }
        assert all(segment.address == section.address for segment in segments.values())

        # An offset that agrees with the address lets the kernel map big files with huge pages.
        unit = max((segment.alignment for segment in segments.values()), default=ALIGNMENT)
        if segments and size >= 16 * _HUGE_PAGE_BYTES:
            unit = _HUGE_PAGE_BYTES
        end = file.seek(0, os.SEEK_END)
        offset = end + (section.address - end) % unit
        file.write(bytes(offset - end))
        write(file)

        file.seek(place)
        file.write(binary.ELF_SECTION.pack(*section._replace(offset=offset, size=size)))
        for at, segment in segments.items():
            grown = segment._replace(offset=offset, file_size=size, memory_size=size)
            file.seek(at)
            file.write(binary.ELF_SEGMENT.pack(*grown))
