"""How much arithmetic and memory traffic a call of a kernel takes, for a profile."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, product

from occ.ir import index
from occ.ir.elementary.on_cpus import formula_of
from occ.ir.graph import Compute, Kernel, Update
from occ.ir.index import Dim
from occ.ir.patterns import block_periods, estimate, varying
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Op, Scalar, Tensor, walk
from occ.ir.semantics import F32, F64, INEXACT
from occ.schedule.contraction import FMA

Call = Kernel | Compute | Update

_OPERATIONS = dict.fromkeys(("add", "sub", "mul", "div", "rem", "max", "min", "sqrt", *INEXACT), 1)
_OPERATIONS["fma"] = 2
_FORMULAS: dict[str, Callable] = {"add": operator.add, "mul": operator.mul, "min": min, "max": max}
_FORMULAS["floordiv"] = lambda a, b: a // max(b, 1)


def shape_of(node: Call, symbols: Sequence[str]) -> str:
    """The loops of the node's largest stage: its result's, then those that it reduces over.

    A size that the inputs' `symbols` decide is a formula, for `with_sizes` to work out.
    """
    part, _ = max(_parts(node), key=lambda part: estimate(part[1]))

    def spelt(size: Dim) -> str:
        if isinstance(size, int):
            return str(size)
        is_told = all(getattr(x, "name", None) in symbols for x in size.leaves)
        return f"<{' '.join(_postfix(size, symbols))}>" if is_told else "?"

    result, summed = ("x".join(map(spelt, sizes)) for sizes in _shapes(part))
    return " over ".join(filter(None, [result or "1", summed]))


def _postfix(x: Dim, symbols: Sequence[str]) -> list[str]:
    if isinstance(x, index.Symbol):
        return [f"s{symbols.index(x.name)}"]
    if isinstance(x, index.Binary):
        return [*_postfix(x.left, symbols), *_postfix(x.right, symbols), x.op]
    words = ["0"]
    for atoms, factor in index.terms(x):
        factors = (word for atom in atoms for word in (*_postfix(atom, symbols), "mul"))
        words += [str(factor), *factors, "add"]
    return words


def with_sizes(shape: str, sizes: Sequence[int]) -> str:
    """`sizes` are those of the symbols, in order."""

    def value(formula: re.Match) -> str:
        stack: list[int] = []
        for word in formula[1].split():
            if word in _FORMULAS:
                stack[-2:] = [_FORMULAS[word](*stack[-2:])]
            elif word[0] == "s" and int(word[1:]) >= len(sizes):
                return "?"  # it is the state's, or another entry's
            else:
                stack.append(sizes[int(word[1:])] if word[0] == "s" else int(word))
        return str(stack[0])

    return re.sub("<(.*?)>", value, shape)


def _shapes(part: Compute | Update) -> tuple[Sequence[Dim], Sequence[Dim]]:
    return (part.extents, ()) if isinstance(part, Update) else (part.result.shape, part.reduction)


def _parts(node: Call) -> list[tuple[Compute | Update, Dim]]:
    """Each stage, and the number of times that its payload runs."""
    stages = node.stages if isinstance(node, Kernel) else (node,)
    return [(stage, index.product([*chain(*_shapes(stage))])) for stage in stages]


def operations_of(node: Call) -> dict[str, Dim]:
    counts: dict[str, Dim] = defaultdict(int)
    for part, steps in _parts(node):
        kind = "f64" if part.result.dtype == F64 else "f32"
        if part.schedule.get("instruction", FMA) != FMA:
            counts["bf16" if part.result.dtype == F32 else "int8"] += 2 * steps
        elif isinstance(part, Compute) and "block" in part.schedule:
            counts[kind] += _unrolled_operations(part)
        else:
            combines = isinstance(part, Compute) and bool(part.reduction)
            counts[kind] += steps * (_count(*part.scalars) + combines)
    return counts


def _unrolled_operations(stage: Compute) -> Dim:
    """Each element of a block takes one formula, and the formulas share their common parts."""
    periods = block_periods(varying(stage.axes), stage.schedule["block"])
    points = product(*map(range, periods.values()))
    block = [Rewriter(zip(periods, point))(stage.body) for point in points]
    blocks = [index.ceildiv(axis.extent, periods.get(axis, 1)) for axis in varying(stage.axes)]
    return index.product(blocks) * _count(*block)


def _count(*scalars: Scalar) -> int:
    """The arithmetic on data. Choices, comparisons, casts and subscripts are free."""
    total = 0
    for x in walk(*scalars):
        if isinstance(x, Op) and x.loads:
            if formula := formula_of(x.op, x.dtype):
                operands = [Tensor(x.dtype, ())[()] for _ in x.args]
                total += _count((formula.otherwise or formula.usual)(*operands))
            else:
                total += _OPERATIONS.get(x.op, 0)
    return total


def traffic_of(node: Call, tensors: Sequence[Tensor]) -> Dim:
    """What must be moved at least: each element that is read or written, once."""
    sizes = []
    for tensor in tensors:
        steps = [n * _accesses(part, tensor) for part, n in _parts(node)]
        sizes.append(index.minimum(tensor.size, index.total(steps)) * tensor.dtype.itemsize)
    return index.total(sizes)


def _accesses(part: Compute | Update, tensor: Tensor) -> int:
    return sum(load.tensor is tensor for load in part.loads) + (tensor is part.result)
