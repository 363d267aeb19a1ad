"""Dot-product instructions, which add several narrow products to each 32-bit lane at once."""

from dataclasses import dataclass

import numpy as np

_I8, _U8, _I16 = np.dtype(np.int8), np.dtype(np.uint8), np.dtype(np.int16)
_BF16 = np.dtype(np.uint16)  # as it is stored


@dataclass(frozen=True)
class Dot:
    name: str  # what a schedule calls it
    feature: str
    vector_bytes: int
    left: np.dtype
    right: np.dtype
    intrinsic: str
    accumulates: bool = True

    @property
    def total(self) -> np.dtype:
        return np.dtype(np.float32 if self.left == _BF16 else np.int32)

    @property
    def group(self) -> int:
        """The steps of the reduction that one instruction takes."""
        return 4 // self.left.itemsize


# Better ones first. x86's pmaddubsw is absent because it saturates.
DOTS = (
    Dot("vpdpbusd", "avx512vnni", 64, _U8, _I8, "llvm.x86.avx512.vpdpbusd.512"),
    Dot("vpdpbusd", "avxvnni", 32, _U8, _I8, "llvm.x86.avx512.vpdpbusd.256"),
    Dot("pmaddwd", "avx512bw", 64, _I16, _I16, "llvm.x86.avx512.pmaddw.d.512", accumulates=False),
    Dot("pmaddwd", "avx2", 32, _I16, _I16, "llvm.x86.avx2.pmadd.wd", accumulates=False),
    Dot("pmaddwd", "sse2", 16, _I16, _I16, "llvm.x86.sse2.pmadd.wd", accumulates=False),
    Dot("sdot", "dotprod", 16, _I8, _I8, "llvm.aarch64.neon.sdot"),
    Dot("sdot", "sve", 32, _I8, _I8, "llvm.aarch64.sve.sdot"),
    Dot("vdpbf16ps", "avx512bf16", 64, _BF16, _BF16, "llvm.x86.avx512bf16.dpbf16ps.512"),
    Dot("bfdot", "bf16", 16, _BF16, _BF16, "llvm.aarch64.neon.bfdot"),
    Dot("bfdot", "bf16", 32, _BF16, _BF16, "llvm.aarch64.sve.bfdot"),
)
