"""Operators on sequences and optionals."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import onnx

from occ.abi.element_types import native_type
from occ.errors import OccError
from occ.frontends.onnx.containers import AnySequence, Listed, Maybe, Packed, tensor_of
from occ.frontends.onnx.control import Values, repeat
from occ.frontends.onnx.element_types import element_type, type_name
from occ.frontends.onnx.forms import present
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.frontends.onnx.values import AnyValue, schema_type
from occ.ir.index import Dim, Shape, ceildiv, flatten, maximum, minimum
from occ.ir.scalar import Scalar, Tensor, apply, as_index, cast, const, equal, less
from occ.ir.semantics import BOOL, F32, I64
from occ.ops.builder import Builder, Value, from_end, replaced
from occ.ops.views import slice_along, split_along, stacked

_MAX_UNROLLED = 64  # more parts of a split than this are made by a loop
_TRUE = const(True, BOOL)


@operator("SequenceEmpty", since=11)
def empty(node: Node) -> Listed:
    return Listed.of(node.build, node.element_type("dtype", native_type(F32)), ())


@operator("SequenceConstruct", since=11)
def construct(node: Node, *items: Tensor) -> Listed:
    return Listed.of(node.build, node.input_type(0), items)


@operator("SequenceLength", since=11)
def length(node: Node, items: AnySequence) -> Tensor:
    return node.build.full((), items.count)


@operator("SequenceAt", since=11)
def at(node: Node, items: AnySequence, position: Tensor) -> Value:
    return _at(items, _position(items, node.build.item(position, "the position")))


@operator("SequenceInsert", since=11)
def insert(node: Node, items: AnySequence, x: Tensor, position: Tensor | None = None) -> AnyValue:
    if node.input_type(1) is not items.type:
        raise OccError(f"a tensor of {node.input_type(1)} cannot join a sequence of {items.type}")
    if position is None:
        return _inserted(items, items.count, x)
    return _inserted(items, _position(items, node.build.item(position, "the position"), 1), x)


@operator("SequenceErase", since=11)
def erase(node: Node, items: AnySequence, position: Tensor | None = None) -> AnyValue:
    k = _position(items, node.build.item(position, "the position") if position else const(-1, I64))
    if isinstance(items, Listed) and isinstance(k, int):
        return Listed.of(node.build, items.type, items.items[:k] + items.items[k + 1 :])
    return items.packed.erased(k)


def _position(items: AnySequence, given: Scalar, spare: int = 0) -> Dim:
    build, count, given = items.build, items.count, cast(given, I64)
    fits = (given >= -count) & (given < count + spare)
    build.check(fits, "position {} is out of range for a sequence of {}", given, count)
    if not spare:
        _check_filled(items)
    return build.dim(from_end(given, count), signed=False)


def _check_filled(items: AnySequence) -> None:
    """Fails at compile time where no path adds a tensor, whose rank would then be unknown."""
    is_empty = isinstance(items, Packed) and items.pattern is None
    items.build.check(less(0, 0 if is_empty else items.count), "the sequence is empty")


def _at(items: AnySequence, position: Dim) -> Value:
    if isinstance(items, Listed) and isinstance(position, int):
        return items.build.exact(items.items[position], items.type)
    return items.build.exact(items.packed.at(position), items.type)


def _inserted(items: AnySequence, k: Dim, x: Tensor) -> AnySequence:
    if isinstance(items, Listed) and isinstance(k, int):
        return Listed.of(items.build, items.type, (*items.items[:k], x, *items.items[k:]))
    return items.packed.inserted(k, x)


@operator("SplitToSequence", since=11)
def split_to_sequence(node: Node, x: Tensor, split: Tensor | None = None) -> AnyValue:
    build, axis, type = node.build, node.axis(x.rank), node.input_type(0)
    whole, squeezes = x.shape[axis], not node.flag("keepdims") and split is None
    if split is not None and split.rank > 1:
        raise OccError(f"the split must have rank 0 or 1, not {split.rank}")
    sizes = split if split is not None and split.rank else None
    chunk = build.dim(split[()]) if split is not None and sizes is None else 1
    build.check(less(0, chunk), "the size of a part is {}", chunk)
    chunk = maximum(chunk, 1)
    count = sizes.size if sizes else ceildiv(whole, chunk)

    def size_of(k: Dim) -> Dim:
        if sizes:
            return build.size(build.dim(sizes[k]), "a part's size")
        return chunk if whole % chunk == 0 else maximum(minimum(chunk, whole - k * chunk), 0)

    def finished(part: Tensor) -> Tensor:
        return build.reshape(part, replaced(part.shape, axis)) if squeezes else part

    if isinstance(count, int) and count <= _MAX_UNROLLED:
        parts = split_along(build, x, axis, [size_of(k) for k in range(count)])
        return Listed.of(build, type, [finished(part) for part in parts])

    def step(k: Dim, carried: Values) -> tuple[Scalar, Values]:
        items, start = carried[0], build.dim(tensor_of(carried[1], "")[()], signed=False)
        assert isinstance(items, Listed | Packed)
        end = start + (size := size_of(k))
        build.check(apply("le", end, whole), "the parts pass {}, but the axis has {}", end, whole)
        longer = _inserted(items, items.count, finished(slice_along(build, x, axis, start, size)))
        return _TRUE, [longer, build.native(build.full((), end))]

    initial: Values = [Listed.of(build, type, ()), build.native(build.full((), 0))]
    items, covered = repeat(build, initial, step, count, _TRUE)
    end = tensor_of(covered, "")[()]
    build.check(equal(end, whole), "the parts add up to {}, but the axis has {}", end, whole)
    assert isinstance(items, Packed)
    return replace(items, count=count)


@operator("ConcatFromSequence", since=11)
def concat_from_sequence(node: Node, items: AnySequence) -> Value:
    build, stacks = node.build, node.flag("new_axis")
    _check_filled(items)
    if isinstance(items, Packed):
        axis = node.axis(len(items.pattern or ()) + stacks)
        return build.exact(_joined(build, items, axis, stacks), items.type)
    axis, parts = node.axis(items.items[0].rank + stacks), items.items
    y = stacked(build, parts, axis) if stacks else build.concat(parts, axis)
    return build.exact(y, items.type)


def _joined(build: Builder, items: Packed, axis: int, stacks: bool) -> Tensor:
    def over_items(combiner: str, along: int) -> Scalar:
        return build.reduce((), (count,), combiner, lambda _, k: items.extent(k[0], along))[()]

    count, pattern, first = items.count, items.pattern or (), items.shape(0)
    for other, dim in enumerate(pattern):
        if dim is None and (stacks or other != axis):
            low, high = over_items("min", other), over_items("max", other)
            build.check(equal(low, high), "the dimensions not joined differ: {} and {}", low, high)

    def element(k: Dim, i: Sequence[Dim], shape: Shape) -> Scalar:
        return items.data[as_index(items.start(k)) + flatten(i, shape)]

    if stacks:
        shape = (*first[:axis], count, *first[axis:])
        return build.compute(shape, lambda i: element(i[axis], replaced(i, axis), first))
    if (each := pattern[axis]) is not None:
        shape = replaced(first, axis, count, each)
        parts = build.compute(shape, lambda i: element(i[axis], replaced(i, axis), first))
        return build.reshape(parts, replaced(first, axis, count * each))

    def copy_one(k: Dim, carried: Sequence[Tensor]) -> list[Tensor]:
        x, start = items.at(k), build.dim(carried[1][()], signed=False)
        filled = build.update(
            carried[0], x.shape, lambda y, i: (y[replaced(i, axis, start + i[axis])], x[i])
        )
        return [filled, build.full((), start + x.shape[axis])]

    shape = replaced(first, axis, build.dim(over_items("add", axis), signed=False))
    initial = [build.full(shape, 0, items.data.dtype), build.full((), 0)]
    return build.loop(initial, lambda k, _: less(k, count), copy_one)[0]


@operator("SequenceMap", since=17)
def sequence_map(node: Node, *_: object) -> Values:
    build, body, inputs = node.build, node.graph("body"), [x for x in node.inputs if x]
    if len(body.proto.output) != node.output_count:
        raise OccError(f"its body must have {node.output_count} outputs")
    counts = [x.count for x in inputs if isinstance(x, Listed | Packed)]
    count = reduce(lambda a, b: build.same(a, b, "the lengths of the sequences"), counts)
    types = [element_type(info.type.tensor_type.elem_type) for info in body.proto.output]
    results: Values = [Listed.of(build, type, ()) for type in types]

    def step(k: Dim, outputs: Values) -> tuple[Scalar, Values]:
        samples = body(*(_at(x, k) if isinstance(x, Listed | Packed) else x for x in inputs))
        return _TRUE, list(map(_appended, outputs, samples))

    if any(isinstance(x, Packed) and x.pattern is None for x in inputs):
        return results
    if not isinstance(count, int) or count > _MAX_UNROLLED:
        return repeat(build, results, step, count, _TRUE)
    for k in range(count):
        results = step(k, results)[1]
    return results


def _appended(items: AnyValue, sample: AnyValue) -> AnySequence:
    assert isinstance(items, Listed | Packed)
    if not isinstance(sample, Value) or sample.type is not items.type:
        raise OccError(f"its body gives {schema_type(sample)} where it declares {items.type}")
    return _inserted(items, items.count, sample.tensor)


@operator("Optional", since=15)
def optional(node: Node, *_: object) -> Maybe:
    if node.inputs and (value := node.inputs[0]):
        node.ignore("type")
        return present(value)
    return Maybe(_type_name(node.attribute("type")), const(False, BOOL), None)


def _type_name(type: onnx.TypeProto) -> str:
    if type.HasField("sequence_type"):
        return f"seq(tensor({type_name(type.sequence_type.elem_type.tensor_type.elem_type)}))"
    return f"tensor({type_name(type.tensor_type.elem_type)})"


@operator("OptionalHasElement", since=15)
def has_element(node: Node, x: object = None) -> Tensor:
    return node.build.full((), x.is_present if isinstance(x, Maybe) else x is not None, BOOL)


@operator("OptionalGetElement", since=15)
def get_element(node: Node, x: object) -> list[AnyValue | None]:
    return [x.get(node.build) if isinstance(x, Maybe) else node.inputs[0]]
