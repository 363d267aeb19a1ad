"""Dot-product instructions, which add several narrow products to each 32-bit lane at once."""

from dataclasses import dataclass

import numpy as np

_I8, _U8, _I16 = np.dtype(np.int8), np.dtype(np.uint8), np.dtype(np.int16)
_BF16 = np.dtype(np.uint16)  # as it is stored
_MAX_RUN = 8

Range = tuple[int, int]


@dataclass(frozen=True)
class Matrix:
    """An instruction of AMX, which does a dot product's work for whole matrices."""

    name: str
    feature: str


_MATRICES = {
    ("vpdpbusd", _U8): Matrix("tdpbusd", "amx-int8"),
    ("vdpbf16ps", _BF16): Matrix("tdpbf16ps", "amx-bf16"),
}


@dataclass(frozen=True)
class Dot:
    name: str  # what a schedule calls it
    feature: str
    vector_bytes: int
    left: np.dtype
    right: np.dtype
    intrinsic: str
    accumulates: bool = True
    # If set, the instruction adds pairs of products in 16 bits, and saturates. This widens them.
    widening: str = ""
    rows: int = 1  # of the result that one instruction computes: it is a matrix product if 2

    @property
    def total(self) -> np.dtype:
        return np.dtype(np.float32 if self.left == _BF16 else np.int32)

    @property
    def group(self) -> int:
        """The steps of the reduction that one instruction takes."""
        return 4 * self.rows // self.left.itemsize

    @property
    def is_swapped(self) -> bool:
        """Instructions of mixed signs take the unsigned operand first."""
        return (self.left, self.right) == (_I8, _U8)

    @property
    def matrix(self) -> Matrix | None:
        return _MATRICES.get((self.name, self.left)) if self.vector_bytes == 64 else None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, self.matrix.name) if self.matrix else (self.name,)

    def run(self, left: Range, right: Range) -> int:
        """How many of its results can be added before they are widened. 0 if one may saturate."""
        if not self.widening:
            return 1
        largest = 2 * max(abs(a * b) for a in left for b in right)
        return min(np.iinfo(_I16).max // max(largest, 1), _MAX_RUN)


def _mixed(name: str, feature: str, size: int, intrinsic: str, widening: str = "") -> list[Dot]:
    signs = (_U8, _I8), (_I8, _U8)
    return [Dot(name, feature, size, a, b, intrinsic, not widening, widening) for a, b in signs]


_PMADDWD = {
    64: "llvm.x86.avx512.pmaddw.d.512",
    32: "llvm.x86.avx2.pmadd.wd",
    16: "llvm.x86.sse2.pmadd.wd",
}

# Better ones first.
DOTS = (
    *_mixed("vpdpbusd", "avx512vnni", 64, "llvm.x86.avx512.vpdpbusd.512"),
    *_mixed("vpdpbusd", "avxvnni", 32, "llvm.x86.avx512.vpdpbusd.256"),
    *_mixed("pmaddubsw", "avx512bw", 64, "llvm.x86.avx512.pmaddubs.w.512", _PMADDWD[64]),
    *_mixed("pmaddubsw", "avx2", 32, "llvm.x86.avx2.pmadd.ub.sw", _PMADDWD[32]),
    *_mixed("pmaddubsw", "ssse3", 16, "llvm.x86.ssse3.pmadd.ub.sw.128", _PMADDWD[16]),
    Dot("pmaddwd", "avx512bw", 64, _I16, _I16, _PMADDWD[64], accumulates=False),
    Dot("pmaddwd", "avx2", 32, _I16, _I16, _PMADDWD[32], accumulates=False),
    Dot("pmaddwd", "sse2", 16, _I16, _I16, _PMADDWD[16], accumulates=False),
    Dot("smmla", "i8mm", 16, _I8, _I8, "llvm.aarch64.neon.smmla", rows=2),
    Dot("sdot", "dotprod", 16, _I8, _I8, "llvm.aarch64.neon.sdot"),
    Dot("sdot", "sve", 32, _I8, _I8, "llvm.aarch64.sve.sdot"),
    Dot("vdpbf16ps", "avx512bf16", 64, _BF16, _BF16, "llvm.x86.avx512bf16.dpbf16ps.512"),
    Dot("bfdot", "bf16", 16, _BF16, _BF16, "llvm.aarch64.neon.bfdot"),
    Dot("bfdot", "bf16", 32, _BF16, _BF16, "llvm.aarch64.sve.bfdot"),
)
