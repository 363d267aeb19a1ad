"""What a pass of your own may use. Later releases keep these names working: see docs/passes.md."""

from occ.errors import OccError
from occ.ir.graph import Compute, Constant, Graph
from occ.ir.mlir import ir
from occ.ir.program import Program
from occ.ir.rewrite import transformed
from occ.ir.scalar import Const, Load, Op, Scalar, Tensor, apply, cast, select
from occ.ir.weights import Weight

__all__ = [
    "Compute",
    "Const",
    "Constant",
    "Graph",
    "Load",
    "OccError",
    "Op",
    "Program",
    "Scalar",
    "Tensor",
    "Weight",
    "apply",
    "cast",
    "ir",
    "select",
    "transformed",
]
