"""Turns a strided copy into a loop, which one thread runs or several share."""

from contextlib import nullcontext
from dataclasses import dataclass

from occ.codegen.gpu import air
from occ.codegen.gpu.building import (
    Index,
    before,
    dot,
    load,
    loop,
    product,
    refusal,
    store,
    unflatten,
    when,
)
from occ.ir import mlir
from occ.ir.mlir import Operation, Value, ir


@dataclass(frozen=True)
class _Pattern:
    """Element `i` of the copy is `flat[start + unflatten(i, sizes) . strides]`."""

    flat: Value
    start: Index
    sizes: list[Index]
    strides: list[Index]
    extent: Index

    def address(self, element: Index) -> Index:
        return self.start + dot(unflatten(element, self.sizes), self.strides)


def expand_copy(copy: Operation, member: Index | int = 0, members: int = 1) -> None:
    """Neighbouring members take neighbouring elements, so that their accesses coalesce."""
    with before(copy):
        target, source = (_pattern(copy, side) for side in air.sides(copy))
        count = _count(copy, target, source)
        rounds = (count + (members - 1)) // members
        is_even = members == 1 or (count % members).constant == 0
        if count.constant != 0:
            with loop(rounds) as round_:
                element = round_ * members + member
                with nullcontext() if is_even else when(element.is_below(count)):
                    value = load(source.flat, source.address(element))
                    store(value, target.flat, target.address(element))
    copy.erase()


def _count(copy: Operation, target: _Pattern, source: _Pattern) -> Index:
    elements = [side.flat.type.element_type for side in (target, source)]
    if elements[0] != elements[1]:
        raise refusal(copy, f"the destination holds {elements[0]}, but the source {elements[1]}")
    written, read = product(target.sizes), product(source.sizes)
    if written.constant is None or read.constant is None:
        message = ir.StringAttr.get("the two sides of the copy differ in size")
        mlir.create("cf.assert", [written.equals(read)], msg=message)
    elif written != read:
        raise refusal(copy, f"the copy writes {written.raw} elements, but reads {read.raw}")
    return read if written.constant is None else written


def _pattern(copy: Operation, side: air.Side) -> _Pattern:
    if not isinstance(type_ := side.memref.type, ir.MemRefType):
        raise refusal(copy, f"a copy needs memrefs with a rank, not {type_}")
    base, offset, shape, layout = _metadata(copy, side.memref)
    sizes = list(side.sizes or shape)
    strides = list(side.strides or layout[max(len(layout) - len(sizes), 0) :])
    if len(sizes) != len(strides):
        raise refusal(copy, f"{len(sizes)} sizes, but {len(strides)} strides, for {type_}")
    if any((size.constant or 0) < 0 for size in sizes):
        raise refusal(copy, "a size of the copy is negative")
    if len(side.offsets) not in (0, type_.rank, len(strides)):
        raise refusal(copy, f"{len(side.offsets)} offsets, but {type_} has rank {type_.rank}")
    # An offset counts along the memref's own dimension, if there is one for each.
    start = dot(side.offsets, layout if len(side.offsets) == type_.rank else strides)
    extent = dot([size - 1 for size in shape], layout) + 1
    pattern = _Pattern(_flatten(side.memref, base, offset, extent), start, sizes, strides, extent)
    _check_bounds(copy, pattern, type_)
    return pattern


def _metadata(copy: Operation, memref: Value) -> tuple[Value, Index, list[Index], list[Index]]:
    type_, rank = memref.type, memref.type.rank
    try:
        strides, offset = type_.get_strides_and_offset()
    except RuntimeError:
        raise refusal(copy, f"a copy needs a strided layout, and {type_} has none") from None
    base = ir.MemRefType.get([], type_.element_type, memory_space=type_.memory_space)
    types = [base] + [ir.IndexType.get()] * (1 + 2 * rank)
    base, *found = mlir.create("memref.extract_strided_metadata", [memref], types).results
    known = zip([offset, *type_.shape, *strides], found)
    offset, *rest = (Index(value if static == mlir.DYNAMIC else static) for static, value in known)
    return base, offset, rest[:rank], rest[rank:]


def _flatten(memref: Value, base: Value, offset: Index, extent: Index) -> Value:
    first, size = (mlir.DYNAMIC if x.constant is None else x.constant for x in (offset, extent))
    layout = ir.StridedLayoutAttr.get(first, [1]) if first else None
    dynamic = [[x.value] if x.constant is None else [] for x in (offset, extent)]
    return mlir.value(
        "memref.reinterpret_cast",
        [base, *dynamic[0], *dynamic[1]],
        ir.MemRefType.get([size], base.type.element_type, layout, memref.type.memory_space),
        static_offsets=ir.DenseI64ArrayAttr.get([first]),
        static_sizes=ir.DenseI64ArrayAttr.get([size]),
        static_strides=ir.DenseI64ArrayAttr.get([1]),
        operandSegmentSizes=mlir.segments(1, *map(len, dynamic), 0),
    )


def _check_bounds(copy: Operation, pattern: _Pattern, type_: ir.Type) -> None:
    """Refuses what is wrong wherever the copy starts, or where it is known to start."""
    reaches = [((n - 1) * step).constant for n, step in zip(pattern.sizes, pattern.strides)]
    if pattern.extent.constant is None or None in reaches or Index(0) in pattern.sizes:
        return
    below, above = (sum(pick(reach or 0, 0) for reach in reaches) for pick in (min, max))
    start = -below if pattern.start.constant is None else pattern.start.constant
    if start + below < 0 or start + above >= pattern.extent.constant:
        raise refusal(copy, f"the copy reaches outside {type_}")
