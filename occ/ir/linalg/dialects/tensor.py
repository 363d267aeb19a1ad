"""The tensor dialect."""

from collections.abc import Iterator, Sequence

import numpy as np

from occ.ir import index
from occ.ir.graph import Update
from occ.ir.index import Dim, Shape
from occ.ir.linalg.dialects.scalars import alike
from occ.ir.linalg.reader import OpReader, Reader
from occ.ir.linalg.types import element_of, storage_dtype
from occ.ir.linalg.values import Array, Item, Unsupported, View, retype
from occ.ir.mlir import DYNAMIC, Operation, Value, ir
from occ.ir.scalar import (
    Load,
    Scalar,
    Tensor,
    all_of,
    as_index,
    bitcast,
    const,
    equal,
    from_index,
    less,
    select,
    when,
    within,
)
from occ.ir.semantics import BOOL


def mixed(reader: Reader, numbers: Sequence[int], values: Iterator[Value]) -> Shape:
    """A list of numbers, in which each that is dynamic stands for the next of `values`."""
    return tuple(reader.subscript(next(values)) if n == DYNAMIC else n for n in numbers)


def _dtype(value: Value) -> np.dtype:
    if (dtype := storage_dtype(element_of(value.type))) is None:
        raise Unsupported
    return dtype


def _result_shape(reader: Reader, op: Operation, skip: int = 0) -> Shape:
    sizes = mixed(reader, op.result.type.shape, iter(list(op.operands)[skip:]))
    return tuple(map(reader.size, sizes))


def _yielded(reader: Reader, op: Operation, indices: Shape) -> Scalar:
    (element,) = reader.read_block(op.regions[0].blocks[0], list(map(from_index, indices)))
    assert isinstance(element, Scalar)
    return element


def read_empty(reader: Reader, op: Operation) -> View:
    return View(_dtype(op.result), _result_shape(reader, op))


def read_dim(reader: Reader, op: Operation) -> Scalar:
    shape, axis = reader.shape(reader.array(op.operands[0])), reader.subscript(op.operands[1])
    if not isinstance(axis, int):
        raise Unsupported
    reader.require(within(axis, len(shape)), "there is no dimension {}", axis)
    return from_index(shape[axis] if 0 <= axis < len(shape) else 0)


def read_extract(reader: Reader, op: Operation) -> Scalar:
    source, *subscripts = op.operands
    return reader.load(reader.array(source), tuple(map(reader.subscript, subscripts)))


def _read_insert(reader: Reader, op: Operation) -> Tensor:
    value, destination, *subscripts = op.operands
    base = reader.tensor(reader.item(destination))
    result = Tensor(base.dtype, base.shape)
    target = reader.load(result, tuple(map(reader.subscript, subscripts)))
    assert isinstance(target, Load)
    element = retype(reader.scalar(value), base.dtype)
    reader.add(Update(result, base, (), const(True, BOOL), target, element))
    return result


def _read_splat(reader: Reader, op: Operation) -> View:
    value = reader.scalar(op.operands[0])
    return View(value.dtype, _result_shape(reader, op, skip=1), lambda _: value)


def _read_from_elements(reader: Reader, op: Operation) -> View:
    dtype, shape = _dtype(op.result), tuple(op.result.type.shape)
    values = [retype(reader.scalar(value), dtype) for value in op.operands]

    def pick(offset: Dim, low: int, high: int) -> Scalar:
        if high - low == 1:
            return values[low]
        middle = (low + high) // 2
        return select(less(offset, middle), pick(offset, low, middle), pick(offset, middle, high))

    def element(indices: Shape) -> Scalar:
        return pick(index.flatten(indices, shape), 0, len(values))

    return View(dtype, shape, element if values else None)


def _read_generate(reader: Reader, op: Operation) -> Tensor:
    return reader.compute(_result_shape(reader, op), lambda axes: _yielded(reader, op, axes))


def _read_cast(reader: Reader, op: Operation) -> Item:
    return reader.item(op.operands[0])


def _read_bitcast(reader: Reader, op: Operation) -> Item:
    """Also the casts between signed, unsigned and signless integers."""
    if len(op.operands) != 1 or len(op.results) != 1:
        raise Unsupported
    item, source, dtype = reader.item(op.operands[0]), _dtype(op.operands[0]), _dtype(op.result)
    same_form = type(op.operands[0].type) is type(op.result.type)
    if source.itemsize != dtype.itemsize or BOOL in (source, dtype):
        raise Unsupported
    if source.kind != "f" and dtype.kind != "f" and same_form:
        return item
    if op.name != "tensor.bitcast":
        raise Unsupported
    array = reader.array(op.operands[0])
    return reader.compute(reader.shape(array), lambda axes: bitcast(array[axes], dtype))


def _reshaped(reader: Reader, source: Array, shape: Shape) -> Tensor:
    old = reader.shape(source)
    counts = index.product(old), index.product(shape)
    reader.require(equal(*counts), "{} elements cannot be reshaped to {}", *counts)
    return reader.compute(shape, lambda i: source[index.unflatten(index.flatten(i, shape), old)])


def _groups(op: Operation) -> list[list[int]]:
    return [[axis.value for axis in group] for group in op.attributes["reassociation"]]


def _read_collapse(reader: Reader, op: Operation) -> Tensor:
    source = reader.array(op.operands[0])
    old = reader.shape(source)
    shape = tuple(index.product([old[axis] for axis in group]) for group in _groups(op))
    return _reshaped(reader, source, shape)


def _read_expand(reader: Reader, op: Operation) -> Tensor:
    source, *sizes = op.operands
    array = reader.array(source)
    given = mixed(reader, op.attributes["static_output_shape"], iter(sizes))
    shape = tuple(map(reader.size, given))
    groups = [[shape[axis] for axis in group] for group in _groups(op)]
    if not groups:
        return _reshaped(reader, array, shape)
    for size, group in zip(reader.shape(array), groups):
        count = index.product(group)
        reader.require(equal(size, count), "a size of {} cannot be split into {}", size, count)

    def element(axes: Shape) -> Scalar:
        parts = ([axes[axis] for axis in group] for group in _groups(op))
        return array[tuple(map(index.flatten, parts, groups))]

    return reader.compute(shape, element)


def _read_reshape(reader: Reader, op: Operation) -> Tensor:
    source, sizes = map(reader.array, op.operands)
    if not isinstance(type_ := op.result.type, ir.RankedTensorType):
        raise Unsupported
    shape = tuple(
        reader.size(as_index(sizes[(axis,)])) if size == DYNAMIC else size
        for axis, size in enumerate(type_.shape)
    )
    return _reshaped(reader, source, shape)


def _slice(
    reader: Reader, op: Operation, whole: Array, part: Value, skip: int
) -> tuple[Shape, Shape, Shape, list[int]]:
    """The offsets, sizes and strides, and the axes that the slice's own type keeps."""
    values = iter(list(op.operands)[skip:])
    names = ("static_offsets", "static_sizes", "static_strides")
    offsets, sizes, strides = (mixed(reader, op.attributes[name], values) for name in names)
    sizes = tuple(map(reader.size, sizes))
    if not reader.place.trusted:
        for first, size, stride, extent in zip(offsets, sizes, strides, reader.shape(whole)):
            inside = within(first, extent) & within(first + (size - 1) * stride, extent)
            message = "a slice that starts at {} does not fit in a size of {}"
            reader.require(inside | equal(size, 0), message, first, extent)
    wanted, kept = part.type.shape, list[int]()
    for axis, size in enumerate(op.attributes["static_sizes"]):
        if wanted[len(kept) : len(kept) + 1] == [size]:
            kept.append(axis)
    return offsets, sizes, strides, kept


def _read_extract_slice(reader: Reader, op: Operation) -> Array:
    source = reader.array(op.operands[0])
    offsets, sizes, strides, kept = _slice(reader, op, source, op.result, skip=1)

    def element(axes: Shape) -> Scalar:
        at = dict(zip(kept, axes))
        return source[tuple(o + at.get(a, 0) * s for a, (o, s) in enumerate(zip(offsets, strides)))]

    return reader.compute(tuple(sizes[axis] for axis in kept), element)


def _read_insert_slice(reader: Reader, op: Operation) -> Tensor:
    part, whole = reader.array(op.operands[0]), reader.array(op.operands[1])
    offsets, sizes, strides, kept = _slice(reader, op, whole, op.operands[0], skip=2)
    if not all(index.is_nonnegative(stride - 1) for stride in strides):
        raise Unsupported
    for size, axis in zip(part.shape, kept):
        reader.unify(size, sizes[axis])

    def element(axes: Shape) -> Scalar:
        steps, inside = [], []
        for i, offset, size, stride in zip(axes, offsets, sizes, strides):
            steps.append((i - offset) // stride)
            inside += [within(i - offset, size * stride), equal((i - offset) % stride, 0)]
        return when(all_of(inside), *alike(part[tuple(steps[a] for a in kept)], whole[axes]))

    return reader.compute(reader.shape(whole), element)


def _read_pad(reader: Reader, op: Operation) -> Tensor:
    source, values = reader.array(op.operands[0]), iter(list(op.operands)[1:])
    low, high = (mixed(reader, op.attributes[n], values) for n in ("static_low", "static_high"))
    old = reader.shape(source)

    def element(axes: Shape) -> Scalar:
        at = tuple(i - before for i, before in zip(axes, low))
        inside = all_of(list(map(within, at, old)))
        with reader.inside(guards=(~inside,)):
            return when(inside, *alike(source[at], _yielded(reader, op, axes)))

    return reader.compute(tuple(reader.size(index.total(p)) for p in zip(low, old, high)), element)


def _read_concat(reader: Reader, op: Operation) -> Tensor:
    parts, axis = list(map(reader.array, op.operands)), op.attributes["dim"].value
    starts: list[Dim] = [0]
    for part in parts:
        for other in range(len(part.shape)):
            if other != axis:
                reader.unify(parts[0].shape[other], part.shape[other])
        starts.append(starts[-1] + part.shape[axis])
    starts, shape = list(map(reader.settled, starts)), reader.shape(parts[0])

    def pick(axes: Shape, low: int, high: int) -> Scalar:
        if high - low == 1:
            return parts[low][(*axes[:axis], axes[axis] - starts[low], *axes[axis + 1 :])]
        middle = (low + high) // 2
        sides = alike(pick(axes, low, middle), pick(axes, middle, high))
        return when(less(axes[axis], starts[middle]), *sides)

    shape = (*shape[:axis], starts[-1], *shape[axis + 1 :])
    return reader.compute(shape, lambda axes: pick(axes, 0, len(parts)))


READERS: dict[str, OpReader] = {
    "builtin.unrealized_conversion_cast": _read_bitcast,
    "tensor.bitcast": _read_bitcast,
    "tensor.cast": _read_cast,
    "tensor.collapse_shape": _read_collapse,
    "tensor.concat": _read_concat,
    "tensor.dim": read_dim,
    "tensor.empty": read_empty,
    "tensor.expand_shape": _read_expand,
    "tensor.extract": read_extract,
    "tensor.extract_slice": _read_extract_slice,
    "tensor.from_elements": _read_from_elements,
    "tensor.generate": _read_generate,
    "tensor.insert": _read_insert,
    "tensor.insert_slice": _read_insert_slice,
    "tensor.pad": _read_pad,
    "tensor.reshape": _read_reshape,
    "tensor.splat": _read_splat,
}
