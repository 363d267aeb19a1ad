"""A table for each dialect, of the functions that read its operations.

Each takes the `Reader` and the operation, and returns what the results stand for. It raises
`Unsupported` to leave the operation to upstream passes.
"""

from occ.ir.linalg.dialects import affine, arith, func, linalg, memref, scf, tensor
from occ.ir.linalg.dialects.structured import read_structured
from occ.ir.linalg.reader import OpReader

_READERS: dict[str, OpReader] = {
    name: reader
    for dialect in (affine, arith, func, linalg, memref, scf, tensor)
    for name, reader in dialect.READERS.items()
}


def find_reader(name: str) -> OpReader | None:
    return _READERS.get(name, read_structured if name.startswith("linalg.") else None)
