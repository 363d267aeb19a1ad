"""The matrix instructions of GPUs, with which a subgroup multiplies two small tiles."""

from dataclasses import dataclass

Step = tuple[int, int]


@dataclass(frozen=True)
class Layout:
    """Which element of a tile each lane holds, as the vendor's manual gives it.

    Each set bit of the lane's number, and of the position in its vector, adds a step to the
    element's two subscripts. They are (row, k) on the left, (column, k) on the right, and
    (row, column) in the result.
    """

    lane: tuple[Step, ...]
    position: tuple[Step, ...]


@dataclass(frozen=True)
class Matrix:
    """Sums are float32. Without layouts, only the driver knows which lane holds what."""

    name: str
    types: tuple[str, ...]  # of the operands
    shape: tuple[int, int, int]  # rows, columns and depth
    padding: int  # elements after a row in workgroup memory, which keep rows in different banks
    left: Layout | None = None
    right: Layout | None = None
    result: Layout | None = None

    @property
    def itemsize(self) -> int:
        return 4 if self.types == ("float32",) else 2


_QUADS = ((0, 2), (0, 4), (1, 0), (2, 0), (4, 0))
_SIXTEENS = Layout(((1, 0), (2, 0), (4, 0), (8, 0), (0, 4), (0, 8)), ((0, 1), (0, 2)))

MMA_SYNC = Matrix(
    "mma.sync",
    ("float16", "bfloat16"),
    (16, 8, 16),
    padding=0,
    left=Layout(_QUADS, ((0, 1), (8, 0), (0, 8))),
    right=Layout(_QUADS, ((0, 1), (0, 8))),
    result=Layout(_QUADS, ((0, 1), (8, 0))),
)
MFMA = Matrix(
    "mfma",
    ("float16", "bfloat16"),
    (16, 16, 16),
    padding=8,
    left=_SIXTEENS,
    right=_SIXTEENS,
    result=Layout(((0, 1), (0, 2), (0, 4), (0, 8), (4, 0), (8, 0)), ((1, 0), (2, 0))),
)
COOPERATIVE_8 = Matrix("cooperative", ("float16",), (8, 8, 8), padding=8)
COOPERATIVE_16 = Matrix("cooperative", ("float16",), (16, 16, 16), padding=8)
SIMDGROUP = Matrix("simdgroup", ("float16",), (8, 8, 8), padding=8)
SIMDGROUP_FLOAT32 = Matrix("simdgroup", ("float32",), (8, 8, 8), padding=4)
