"""Whole buffers in straight-line code, which can be read as if they were tensors."""

from occ.ir.linalg.dialects import tensor
from occ.ir.linalg.dialects.arith import add_constant
from occ.ir.linalg.reader import OpReader, Reader
from occ.ir.linalg.values import Array, Buffer, Item, Unsupported
from occ.ir.mlir import Operation, Value, ir


def overwrite(reader: Reader, memref: Value, contents: Array) -> None:
    buffer = reader.item(memref)
    place = reader.place
    if not isinstance(buffer, Buffer) or buffer.depth != place.depth or place.loops is not None:
        raise Unsupported
    buffer.contents = contents


def _read_alloc(reader: Reader, op: Operation) -> Buffer:
    return Buffer(tensor.read_empty(reader, op), reader.place.depth)


def _read_to_buffer(reader: Reader, op: Operation) -> Buffer:
    """The tensor may have other buffers, so this one is never to be written."""
    return Buffer(reader.array(op.operands[0]), depth=-1)


def _read_to_tensor(reader: Reader, op: Operation) -> Array:
    return reader.array(op.operands[0])


def _read_global(reader: Reader, op: Operation) -> Buffer:
    name = op.attributes["name"].value
    attributes = reader.constants.symbols[name].attributes
    if "initial_value" not in attributes or isinstance(attributes["initial_value"], ir.UnitAttr):
        raise Unsupported
    weight = reader.constants.of_attribute(name, attributes["initial_value"], op.result.type)
    return Buffer(add_constant(reader, weight), depth=-1)


def _read_cast(reader: Reader, op: Operation) -> Item:
    reader.conform(reader.array(op.operands[0]), op.result.type)
    return reader.item(op.operands[0])


def _read_copy(reader: Reader, op: Operation) -> None:
    source, target = map(reader.array, op.operands)
    for a, b in zip(source.shape, target.shape):
        reader.unify(a, b)
    overwrite(reader, op.operands[1], source)


def _read_dealloc(reader: Reader, op: Operation) -> None:
    reader.item(op.operands[0])


READERS: dict[str, OpReader] = {
    "bufferization.to_buffer": _read_to_buffer,
    "bufferization.to_tensor": _read_to_tensor,
    "memref.alloc": _read_alloc,
    "memref.alloca": _read_alloc,
    "memref.cast": _read_cast,
    "memref.copy": _read_copy,
    "memref.dealloc": _read_dealloc,
    "memref.dim": tensor.read_dim,
    "memref.get_global": _read_global,
    "memref.load": tensor.read_extract,
}
