"""The linalg operations that are not one loop nest."""

from occ.ir import index
from occ.ir.index import Dim, Shape, loop_vars
from occ.ir.linalg.dialects.scalars import alike
from occ.ir.linalg.dialects.structured import read_index
from occ.ir.linalg.dialects.tensor import mixed
from occ.ir.linalg.reader import OpReader, Reader
from occ.ir.linalg.values import Unsupported
from occ.ir.mlir import Operation
from occ.ir.scalar import Scalar, Tensor, all_of, apply, const, when, within


def _read_softmax(reader: Reader, op: Operation) -> Tensor:
    x, axis = reader.array(op.operands[0]), op.attributes["dimension"].value
    if x.dtype.kind != "f" or not len(op.results):
        raise Unsupported
    shape = reader.shape(x)
    rows = shape[:axis] + shape[axis + 1 :]

    def row(axes: Shape) -> Shape:
        return axes[:axis] + axes[axis + 1 :]

    *outer, along = loop_vars((*rows, shape[axis]))
    element = (*outer[:axis], along, *outer[axis:])
    top = reader.reduce(rows, x[element], (shape[axis],), "max")
    powers = reader.compute(shape, lambda i: apply("exp", x[i] - top[row(i)]))
    total = reader.reduce(rows, powers[element], (shape[axis],), "add")
    return reader.compute(shape, lambda i: powers[i] / total[row(i)])


def _tiling(reader: Reader, op: Operation, rank: int) -> tuple[dict[int, Dim], list[int]]:
    """The tile size of each tiled axis, and the axis of each outer dimension."""
    if not len(op.results):
        raise Unsupported
    numbers = list(op.attributes["static_inner_tiles"])
    dynamic = list(op.operands)[len(op.operands) - sum(n < 0 for n in numbers) :]
    sizes = map(reader.size, mixed(reader, numbers, iter(dynamic)))
    order = list(op.attributes["outer_dims_perm"]) if "outer_dims_perm" in op.attributes else []
    return dict(zip(op.attributes["inner_dims_pos"], sizes)), order or list(range(rank))


def _read_pack(reader: Reader, op: Operation) -> Tensor:
    source, packed = reader.array(op.operands[0]), reader.array(op.operands[1])
    rank = len(source.shape)
    tiles, order = _tiling(reader, op, rank)
    is_padded = op.attributes["operandSegmentSizes"][2]
    padding = reader.scalar(op.operands[2]) if is_padded else const(0, source.dtype)

    def element(axes: Shape) -> Scalar:
        outer, inner = dict(zip(order, axes)), dict(zip(tiles, axes[rank:]))
        at = tuple(outer[a] * tiles.get(a, 1) + inner.get(a, 0) for a in range(rank))
        inside = all_of(list(map(within, at, reader.shape(source))))
        return when(inside, *alike(source[at], padding))

    return reader.compute(reader.shape(packed), element)


def _read_unpack(reader: Reader, op: Operation) -> Tensor:
    packed, shape = reader.array(op.operands[0]), reader.shape(reader.array(op.operands[1]))
    tiles, order = _tiling(reader, op, len(shape))

    def element(axes: Shape) -> Scalar:
        outer = [axes[axis] // index.maximum(tiles.get(axis, 1), 1) for axis in order]
        inner = [axes[axis] % index.maximum(size, 1) for axis, size in tiles.items()]
        return reader.load(packed, (*outer, *inner))

    return reader.compute(shape, element)


READERS: dict[str, OpReader] = {
    "linalg.index": read_index,
    "linalg.pack": _read_pack,
    "linalg.softmax": _read_softmax,
    "linalg.unpack": _read_unpack,
}
