"""Tells which contractions Intel's AMX can compute, and in tiles of how many rows.

AMX multiplies registers that each hold a matrix. Its right operand is laid out as a dot product's
is, so the rows that are left over can take that instruction instead.
"""

from occ.ir import index
from occ.ir.index import Dim
from occ.ir.patterns import Contraction, estimate
from occ.ir.scalar import Load
from occ.schedule import tuning
from occ.schedule.dots import dots_for, narrow_source
from occ.schedule.nest import Reduction
from occ.targets import TargetArch
from occ.targets.dots import Dot

SIDE = 16  # a register's most rows, its columns of 32 bits, and so its steps of the sum
WIDTH = 2 * SIDE  # a tile is two registers high and two wide


def matrix_rows(target: TargetArch, dot: Dot, found: Contraction, depth: Dim) -> int:
    """The rows of a register, or 0 if AMX is no use for an innermost loop of that many terms."""
    if not dot.matrix or dot.matrix.feature not in target.features or not found.rows:
        return 0
    rows = min(estimate(found.height), SIDE)
    if len(found.rows) > 1:  # a register's rows are evenly spaced, so they stay within one loop
        rows = max(n for n in range(1, SIDE + 1) if found.rows[-1].extent % n == 0)
    return rows if rows >= tuning.MIN_MATRIX_ROWS and depth % (SIDE * dot.group) == 0 else 0


def suits_matrices(target: TargetArch, found: Contraction, depth: Dim) -> bool:
    return any(matrix_rows(target, dot, found, depth) for dot in dots_for(target, found))


def usable_rows(target: TargetArch, dot: Dot, found: Contraction, reduction: Reduction) -> int:
    """As `matrix_rows`, for a nest whose operands are laid out for `dot`."""
    left, right, step = narrow_source(found.left), narrow_source(found.right), reduction.axes[-2]
    if not (isinstance(left, Load) and isinstance(right, Load)) or reduction.blocks:
        return 0
    rows = matrix_rows(target, dot, found, step.extent * dot.group)
    if not rows or left.children or index.coefficient(left.offset, step) != dot.group:
        return 0
    strides = index.coefficient(left.offset, found.rows[-1]), index.coefficient(right.offset, step)
    return rows if all(x is not None and index.is_size(x) for x in strides) else 0
