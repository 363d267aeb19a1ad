"""Calls, branches, loops and assertions."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from occ.frontends.stablehlo.importer import CALLEES
from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.registry import lowering
from occ.frontends.stablehlo.values import Value, flattened, regrouped
from occ.ir import mlir
from occ.ir.index import Dim, Symbol, maximum, minimum
from occ.ir.mlir import Block, Operation, ir
from occ.ir.scalar import Const, Scalar, Tensor, equal, less

_FIELD = re.compile(r"\{(\d+)\}")


@lowering(*CALLEES, on_complex="whole")
def call(op: Op, *operands: Value) -> list[Value]:
    return op.context.run(op.callee(op.attribute(CALLEES[op.name])), operands)


@lowering("optimization_barrier", "tensor.cast", "@Sharding", on_complex="whole")
def unchanged(op: Op, *operands: Value) -> Sequence[Value]:
    return operands


@lowering("tuple", on_complex="whole")
def tuple_(op: Op, *operands: Value) -> list[Any]:
    return [operands]


@lowering("get_tuple_element", on_complex="whole")
def tuple_element(op: Op, values: Sequence[Value]) -> list[Value]:
    return [values[op.number("index")]]


@lowering("@shape_assertion")
def shape_assertion(op: Op, holds: Tensor, *values: Tensor) -> list[Value]:
    """Keeps the sentence of JAX's message that says what is wrong."""
    message = op.number("error_message", "").partition(" Using the following")[0]
    message = message.removeprefix(
        "Input shapes do not match the polymorphic shapes specification."
    )
    shown = [op.item(values[int(k)]) for k in _FIELD.findall(message) if int(k) < len(values)][:2]
    message = _FIELD.sub("?", _FIELD.sub("{}", message, len(shown)) if shown else message)
    op.build.check(op.item(holds), f"the inputs' shapes do not fit: {message.strip()}", *shown)
    return []


@lowering("if", "case", on_complex="whole")
def branch(op: Op, chosen: Tensor) -> list[Value]:
    """A case whose index is out of range takes its last branch."""
    selector = op.item(chosen)

    def side(number: int) -> list[Tensor]:
        return flattened(op.context.run(op.block(number)))

    def among(numbers: range) -> Sequence[Tensor]:
        if len(numbers) == 1:
            return side(numbers[0])
        first, rest = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
        is_first = selector if op.name == "if" else (selector >= 0) & (selector < rest[0])
        return op.build.branch(is_first, partial(among, first), partial(among, rest))

    return regrouped(among(range(len(op.mlir.regions))), [r.type for r in op.mlir.results])


@lowering("while", on_complex="whole")
def while_(op: Op, *initial: Value) -> list[Value]:
    """What the body passes on untouched is not carried, so weights stay weights inside it."""
    build, test, body = op.build, op.block(0), op.block(1)
    pairs = enumerate(zip(body.arguments, _terminator(body).operands))
    moving = [number for number, (before, after) in pairs if before != after]
    counted = _counted(op, initial, moving)
    carried = [number for number in moving if not counted or number != counted[0]]
    types = [body.arguments[number].type for number in carried]

    def state(tensors: Sequence[Tensor], trips: Dim = 0) -> list[Any]:
        values = dict(enumerate(initial)) | dict(zip(carried, regrouped(tensors, types)))
        if counted:
            number, start, _ = counted
            values[number] = build.full((), start + trips, flattened([initial[number]])[0].dtype)
        return list(values.values())

    def advanced(tensors: Sequence[Tensor], trips: Dim = 0) -> list[Tensor]:
        results = op.context.run(body, state(tensors, trips))
        return flattened(results[number] for number in carried)

    def with_flag(tensors: Sequence[Tensor]) -> list[Tensor]:
        return [*tensors, *flattened(op.context.run(test, state(tensors)))]

    first = flattened(initial[number] for number in carried)
    if counted is None:
        last = build.loop(
            with_flag(first), lambda _, ts: ts[-1][()], lambda _, ts: with_flag(advanced(ts[:-1]))
        )
        return state(last[:-1])
    _, start, count = counted

    def step(counter: Symbol, tensors: Sequence[Tensor]) -> list[Tensor]:
        op.context.loop_ends[counter] = start + count
        return advanced(tensors, minimum(counter, count - 1))  # which proves slices in range

    if count == 0:
        return list(initial)
    return state(build.loop(first, lambda counter, _: less(counter, count), step), count)


def _counted(op: Op, initial: Sequence[Any], moving: list[int]) -> tuple[int, Dim, Dim] | None:
    """Of a loop `for (i = a; i < b; i += 1)`: which value `i` is, `a`, and how often it runs."""
    test, body = op.block(0), op.block(1)
    compare = _producer(_terminator(test).operands[0], "compare")
    if compare is None or Op(op.context, compare).choice("comparison_direction") != "LT":
        return None
    if compare.operands[0] not in (arguments := list(test.arguments)):
        return None
    number = arguments.index(compare.operands[0])
    add = _producer(_terminator(body).operands[number], "add")
    if add is None or add.operands[0] != body.arguments[number]:
        return None

    def invariant(value: mlir.Value, block: Block) -> Scalar | None:
        if value in (own := list(block.arguments)):
            return None if own.index(value) in moving else op.item(initial[own.index(value)])
        if constant := _producer(value, "constant"):
            op.context.lower(constant)
        elif any(value in list(inner.results) for inner in block.operations):
            return None
        return op.item(op.context.values[value])

    if initial[number].dtype.kind != "i":
        return None
    limit, stride = invariant(compare.operands[1], test), invariant(add.operands[1], body)
    if limit is None or stride is None or not _is_true(equal(stride, 1)):
        return None
    start = op.build.dim(op.item(initial[number]))
    return number, start, maximum(op.build.dim(limit) - start, 0)


def _is_true(condition: Scalar) -> bool:
    return isinstance(condition, Const) and bool(condition.value)


def _terminator(block: Block) -> Operation:
    return block.operations[len(block.operations) - 1].operation


def _producer(value: mlir.Value, name: str) -> Operation | None:
    is_match = isinstance(value, ir.OpResult) and value.owner.operation.name == f"stablehlo.{name}"
    return value.owner.operation if is_match else None
