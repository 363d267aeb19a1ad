"""Writes a `Compute` as a `linalg.generic`."""

from collections.abc import Sequence

import numpy as np

from occ.ir import arith, index, mlir
from occ.ir.graph import Compute
from occ.ir.index import Expr, Shape, Var, loop_vars
from occ.ir.linalg import marks
from occ.ir.linalg.affine import is_affine, to_affine
from occ.ir.linalg.scope import Scope
from occ.ir.linalg.types import tensor_type
from occ.ir.mlir import Operation, Value, ir
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, const, walk
from occ.ir.semantics import BOOL, identity


def write_compute(node: Compute, scope: Scope) -> Operation:
    result, dtype = node.result, node.result.dtype
    extents = (*result.shape, *node.reduction)
    loads = [
        x for x in walk(node.body, branches=False) if isinstance(x, Load) and _has_map(x, extents)
    ]
    inputs = [scope.tensor(load.tensor) for load in loads]
    maps = [_subscripts(load, extents) for load in loads]

    # A loop takes its extent from an operand that it subscripts all by itself.
    sized = {i.position for load in loads for i in load.indices if isinstance(i, Var)}
    if unsized := [loop for loop in range(result.rank, len(extents)) if loop not in sized]:
        inputs.append(empty(BOOL, tuple(extents[loop] for loop in unsized), scope))
        maps.append([ir.AffineExpr.get_dim(loop) for loop in unsized])

    output = empty(dtype, result.shape, scope)
    combiner = node.combiner
    if combiner:
        combiner = (
            {"add": "or", "mul": "and"}.get(combiner, combiner) if dtype == BOOL else combiner
        )
        output = _fill(scope.scalar(const(identity(combiner, dtype), dtype)), output)
    maps.append([ir.AffineExpr.get_dim(loop) for loop in range(result.rank)])

    op = create_generic(inputs, output, maps, result.rank, len(node.reduction))
    if dtype.kind == "u":
        marks.flag(op, marks.UNSIGNED)
    if node.may_round:
        marks.flag(op, marks.MAY_ROUND)
    if node.role:
        op.attributes[marks.ROLE] = ir.StringAttr.get(node.role)
    marks.write_schedule(op, node.schedule)
    with scope.nested(op, [v.type.element_type for v in op.operands], payload=True) as body:
        *elements, accumulator = body.block.arguments
        for load, element in zip(loads, elements):
            body.bind(load, element)
        value = body.scalar(node.body)
        if combiner:
            value = arith.operation(combiner, dtype, dtype, [accumulator, value])
        mlir.create("linalg.yield", [value])
    scope.bind(result, op.result)
    return op


def create_generic(
    inputs: Sequence[Value],
    output: Value,
    maps: Sequence[Sequence[ir.AffineExpr]],
    parallel: int,
    reductions: int = 0,
) -> Operation:
    """A `linalg.generic` with no body yet, whose reduction loops come last."""
    kinds = ["parallel"] * parallel + ["reduction"] * reductions
    return mlir.create(
        "linalg.generic",
        [*inputs, output],
        [output.type] if isinstance(output.type, ir.RankedTensorType) else [],
        regions=1,
        indexing_maps=ir.ArrayAttr.get(
            [ir.AffineMapAttr.get(ir.AffineMap.get(len(kinds), 0, list(m))) for m in maps]
        ),
        iterator_types=ir.ArrayAttr.get(
            [ir.Attribute.parse(f"#linalg.iterator_type<{kind}>") for kind in kinds]
        ),
        operandSegmentSizes=mlir.segments(len(inputs), 1),
    )


def empty(dtype: np.dtype, shape: Shape, scope: Scope) -> Value:
    sizes = [scope.dim(dim) for dim in shape if isinstance(dim, Expr)]
    return mlir.value("tensor.empty", sizes, tensor_type(dtype, shape))


def _fill(value: Value, output: Value) -> Value:
    sizes = mlir.segments(1, 1)
    op = mlir.create("linalg.fill", [value, output], [output.type], 1, operandSegmentSizes=sizes)
    with ir.InsertionPoint(block := mlir.add_block(op, [value.type] * 2)):
        mlir.create("linalg.yield", [block.arguments[0]])
    return op.result


def _has_map(load: Load, extents: Shape) -> bool:
    """Whether the verifier takes the load as an operand. It tries the first and last iteration."""
    for subscript, size in zip(load.indices, load.tensor.shape):
        if 0 in extents or not is_affine(subscript):
            return False
        if isinstance(subscript, Var):
            if subscript.extent != size:
                return False
        elif isinstance(size, int) and all(isinstance(extent, int) for extent in extents):
            corners = ([0] * len(extents), [extent - 1 for extent in extents])
            ends = [Rewriter(zip(loop_vars(extents), at)).dim(subscript) for at in corners]
            if not all(index.is_within(end, size) for end in ends):
                return False
    return True


def _subscripts(load: Load, extents: Shape) -> list[ir.AffineExpr]:
    """A dimension of 1 goes with the loop of one step in its place, as in an identity map."""
    return [
        ir.AffineExpr.get_dim(axis)
        if size == 1 and extents[axis : axis + 1] == (1,)
        else to_affine(i)
        for axis, (i, size) in enumerate(zip(load.indices, load.tensor.shape))
    ]
