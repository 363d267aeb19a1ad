"""Index arithmetic in the affine dialect."""

from collections.abc import Callable
from functools import reduce

from occ.ir import index
from occ.ir.index import Dim
from occ.ir.linalg.affine import apply_map
from occ.ir.linalg.reader import OpReader, Reader
from occ.ir.mlir import Operation
from occ.ir.scalar import Scalar, from_index


def _combining(pick: Callable[[Dim, Dim], Dim]) -> OpReader:
    def read(reader: Reader, op: Operation) -> Scalar:
        results = apply_map(op.attributes["map"].value, list(map(reader.subscript, op.operands)))
        return from_index(reduce(pick, results))

    return read


READERS = {
    "affine.apply": _combining(index.minimum),  # it has only one result
    "affine.min": _combining(index.minimum),
    "affine.max": _combining(index.maximum),
}
