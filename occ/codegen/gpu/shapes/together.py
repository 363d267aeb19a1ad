"""Emits a thread's neighbouring elements together, with wide loads and stores where they align."""

from collections.abc import Iterator, Sequence

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.sums import Bindings
from occ.ir import arith, index, mlir
from occ.ir.index import Dim, Var
from occ.ir.mlir import Value, ir
from occ.ir.patterns import extents
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Scalar, Tensor, is_op, walk
from occ.ir.semantics import BOOL
from occ.targets.gpus import WIDEST_ACCESS


def run_at(code: Code, axes: Sequence[Var], number: Dim, run: int) -> list[Bindings]:
    """The steps of the run of that number, among all those of the flattened loops."""
    if not axes:
        return [()]
    *outer, inner = extents(axes)
    *position, last = code.unflatten(number, (*outer, inner // run))
    return [tuple(zip(axes, (*position, last * run + step))) for step in range(run)]


def at(x: Scalar, *bindings: Bindings) -> Scalar:
    return Rewriter(pair for each in bindings for pair in each)(x)


def _runs(accesses: Sequence[Load]) -> Iterator[list[Load]]:
    """Aligned sets of neighbours, widest first. Every buffer starts on a multiple of 16 bytes."""
    lines: dict[tuple[Tensor, Dim], dict[int, Load]] = {}
    for access in accesses:
        step = dict(index.terms(access.offset)).get((), 0)
        lines.setdefault((access.tensor, access.offset - step), {})[step] = access
    for (tensor, start), line in lines.items():
        widest = 1 if tensor.dtype == BOOL else WIDEST_ACCESS // tensor.dtype.itemsize
        width = index.common_factor(start, widest)
        while line and width > 1:
            for first in [step for step in sorted(line) if step % width == 0]:
                if all(first + k in line for k in range(width)):
                    yield [line.pop(first + k) for k in range(width)]
            width //= 2


def _address(code: Code, run: Sequence[Load]) -> tuple[list[Value], ir.Attribute]:
    first = run[0]
    operands = [code.values[first.tensor], code.index(first.offset)]
    return operands, mlir.i64_attr(len(run) * first.dtype.itemsize)


def emit_together(code: Code, scalars: Sequence[Scalar]) -> list[Value]:
    parts = [x for x in walk(*scalars, branches=False) if (x, None) not in code.values]
    for run in _runs([x for x in parts if isinstance(x, Load)]):
        operands, alignment = _address(code, run)
        type_ = arith.type_of(run[0].dtype, len(run))
        vector = mlir.value("vector.load", operands, type_, alignment=alignment)
        elements = mlir.create("vector.to_elements", [vector], [type_.element_type] * len(run))
        for load, value in zip(run, elements.results):
            payload.give(code, load, None, value)
    choices: dict[Scalar, list[Scalar]] = {}
    for x in parts:
        if is_op(x, "when"):
            choices.setdefault(x.args[0], []).append(x)
    for condition, alike in choices.items():
        values = code.branch(
            payload.emit(code, condition),
            lambda alike=alike: emit_together(code, [x.args[1] for x in alike]),  # type: ignore[misc]
            lambda alike=alike: emit_together(code, [x.args[2] for x in alike]),  # type: ignore[misc]
            [arith.type_of(x.dtype) for x in alike],
        )
        for x, value in zip(alike, values):
            payload.give(code, x, None, value)
    return [payload.emit(code, x) for x in scalars]


def store_together(code: Code, targets: Sequence[Scalar], values: Sequence[Value]) -> None:
    left = {x: value for x, value in zip(targets, values, strict=True) if isinstance(x, Load)}
    for run in list(_runs(list(left))):
        operands, alignment = _address(code, run)
        type_ = ir.VectorType.get([len(run)], left[run[0]].type)
        vector = mlir.value("vector.from_elements", [left.pop(x) for x in run], type_)
        mlir.create("vector.store", [vector, *operands], alignment=alignment)
    for target, value in left.items():
        payload.store(code, target, value)


def store_points(code: Code, target: Load, value: Scalar, points: Sequence[Bindings]) -> None:
    values = emit_together(code, [at(value, point) for point in points])
    store_together(code, [at(target, point) for point in points], values)
