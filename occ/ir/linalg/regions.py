"""The sizes that get their values when a region has run."""

from collections.abc import Mapping, Sequence

from occ.ir.index import Symbol
from occ.ir.linalg import marks
from occ.ir.linalg.reader import Reader
from occ.ir.mlir import Operation, ir
from occ.ir.scalar import Tensor

# The symbol's name, if it has one yet, at each (tensor, axis) that varies.
Varying = Mapping[tuple[int, ...], str | None]


def marked_sizes(op: Operation | None) -> Varying:
    sizes = None if op is None else marks.find(op.attributes, marks.SIZES, ir.DictAttr)
    return {tuple(e.attr): e.name for e in sizes or () if isinstance(e.attr, ir.DenseI64ArrayAttr)}


def differences(first: Sequence[Tensor], second: Sequence[Tensor]) -> Varying:
    return {
        (position, axis): None
        for position, (a, b) in enumerate(zip(first, second))
        for axis in range(a.rank)
        if a.shape[axis] != b.shape[axis]
    }


def generalise(
    reader: Reader, tensors: Sequence[Tensor], varying: Varying
) -> tuple[tuple[Tensor, ...], tuple[Symbol, ...]]:
    """Like tensors, with a new symbol wherever a size varies."""
    general, sizes = [], []
    for position, tensor in enumerate(tensors):
        shape = list(tensor.shape)
        for axis in range(tensor.rank):
            if (position, axis) in varying:
                sizes.append(reader.new_symbol(varying[position, axis]))
                shape[axis] = sizes[-1]
        general.append(Tensor(tensor.dtype, tuple(shape)))
    return tuple(general), tuple(sizes)
