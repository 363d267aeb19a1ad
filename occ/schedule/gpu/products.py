"""Contractions, as products of tiles that pass through workgroup memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from occ.abi.element_types import ElementType
from occ.ir import index
from occ.ir.conversions import narrow_type
from occ.ir.index import Dim, Var
from occ.ir.patterns import estimate, extents
from occ.ir.scalar import Scalar
from occ.ir.semantics import F32
from occ.schedule.choices import Choices
from occ.schedule.gpu.runs import is_adjacent, main_load, take_run
from occ.schedule.gpu.tilings import Tiling, tilings
from occ.schedule.nest import Nest
from occ.targets.gpus import GPU
from occ.targets.matrices import Matrix

FMA = "fma"
FEW_ROWS = 4  # up to which a tile would be mostly idle, and each row reads the weights in place
LONGEST_PLAIN_SUM = 8192  # terms; a longer sum is compensated
_MIN_COLUMNS, _MIN_DEPTH = 8, 4
_SIZES = range(1, 513)


def size_of(axes: Sequence[Var]) -> Dim:
    return index.product(extents(axes))


@dataclass(frozen=True)
class Product:
    """The loops of a contraction by their parts. Each part counts as one flattened loop."""

    left: Scalar
    right: Scalar
    batch: tuple[Var, ...]
    rows: tuple[Var, ...]
    columns: tuple[Var, ...]
    depth: tuple[Var, ...]

    @staticmethod
    def of(nest: Nest) -> "Product | None":
        if not (found := nest.contraction) or not nest.reduction or found.left.dtype.itemsize < 4:
            return None
        columns = tuple(x for x in (*found.batch, found.column) if x not in found.left.leaves)
        batch = tuple(x for x in found.batch if x not in columns)
        return Product(found.left, found.right, batch, found.rows, columns, nest.reduction.axes)

    @property
    def is_worth_tiling(self) -> bool:
        rows, columns, depth = (estimate(size_of(x)) for x in (self.rows, self.columns, self.depth))
        return rows > FEW_ROWS and columns >= _MIN_COLUMNS and depth >= _MIN_DEPTH

    @property
    def narrow_type(self) -> ElementType | None:
        """The 16-bit float of which both factors are values."""
        left, right = map(narrow_type, (self.left, self.right))
        return left if left is right and left and left.bits == 16 else None

    @property
    def is_long(self) -> bool:
        return index.bounds(size_of(self.depth))[1] > LONGEST_PLAIN_SUM

    def matrix_on(self, gpu: GPU) -> Matrix | None:
        """The instruction that takes the factors as they are."""
        if gpu.matrix and (type := self.narrow_type) and type.name in gpu.matrix.types:
            return gpu.matrix
        return gpu.exact_matrix if self.left.dtype == F32 and not self.is_long else None


def take_reads(
    choices: Choices, name: str, x: Scalar, outer: Sequence[Var], depth: Sequence[Var], most: int
) -> None:
    """Neighbouring threads fetch an operand along the loop on which its elements are adjacent."""
    load = main_load([x], [*outer, *depth])
    best = "outer" if is_adjacent(load, outer) and not is_adjacent(load, depth) else "depth"
    along = choices.take(f"{name}_along", best, ("depth", "outer"))
    take_run(choices, f"{name}_run", load, depth if along == "depth" else outer, most)


def choose_product(choices: Choices, gpu: GPU, nest: Nest, product: Product) -> None:
    matrix, itemsize = product.matrix_on(gpu), product.left.dtype.itemsize
    instructions = [matrix.name, FMA] if matrix else [FMA]
    if choices.take("instruction", instructions[0], instructions) == FMA:
        matrix = None
    is_compensated = not matrix and product.left.dtype.kind == "f" and product.is_long
    accumulators = gpu.accumulators * 4 // itemsize // (2 if is_compensated else 1)
    parts = product.batch, product.rows, product.columns, product.depth
    sizes = [estimate(size_of(axes)) for axes in parts]
    best = min(tilings(gpu, matrix, itemsize, accumulators), key=lambda x: x.cost(gpu, *sizes))

    tile = choices.take_each("tile", (best.rows, best.columns, best.depth), [_SIZES] * 3)
    rows, columns = choices.take_each("share", best.share, [_SIZES] * 2)
    slices = choices.take("slices", best.slices, [1] if matrix else _SIZES)
    tiling = Tiling(tile[0], tile[1], tile[2], (rows, columns), slices, matrix)
    if fault := tiling.fault(gpu, itemsize):
        raise choices.refusal("tile", f"with this share and these slices, {fault}")
    most = min(8, *tile)
    take_reads(choices, "left", product.left, product.rows, product.depth, most)
    take_reads(choices, "right", product.right, product.columns, product.depth, most)
    take_run(choices, "run", nest.target, product.columns, 4)
