"""Multiplies block-quantised weights by activations that are rounded to int8, a block at a time.

With weights `scale * (code - zero) + minimum` and activations `step * count`, a block's sum is
`step * (scale * sum(count * code) + (minimum - scale * zero) * sum(count))`. The inner sums become
an integer contraction, and the rest a sum over its blocks, which `fuse-tails` keeps in one kernel.

It is done only where the model or `--quantize` allows it, and `--precision f32` does not forbid it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from occ.ir.functions import ROUNDING_BIAS
from occ.ir.graph import Compute, Node
from occ.ir.index import Dim, Var, loop_vars
from occ.ir.patterns import (
    BLOCK_PRODUCT,
    Contraction,
    contraction_of,
    extents,
    has_branch,
    is_empty,
    is_sliding,
    varying,
)
from occ.ir.program import Program
from occ.ir.ranges import bits_for, whole_range
from occ.ir.rewrite import substitute
from occ.ir.scalar import Const, Load, Scalar, Tensor, apply, bitcast, cast, const, is_op, select
from occ.ir.semantics import F32, I8, I32, U8
from occ.ir.weights import Weight
from occ.passes.graph._rewrites import constants, with_split_reduction
from occ.targets import TargetArch
from occ.targets.dots import Dot

_BLOCKS = (128, 64, 32, 16)  # for activations, best first; each lies within one of the weights'
_MAX_COUNT = 127
_ZERO, _ONE = const(0, F32), const(1, F32)


@dataclass(frozen=True)
class _Line:
    """`scale * (code - zero) + minimum`"""

    scale: Scalar = _ONE
    zero: Scalar = _ZERO
    minimum: Scalar = _ZERO


def _line(x: Scalar, code: Load) -> _Line | None:
    if x is code:
        return _Line()
    if is_op(x, "round") or (is_op(x, "cast") and x.dtype in (I32, F32)):
        return _line(x.args[0], code) if x.dtype == F32 or x.args[0].dtype != F32 else None
    if not is_op(x, "add", "sub", "mul") or x.dtype not in (I32, F32):
        return None
    inner, other = sorted(x.args, key=lambda arg: code not in arg.loads)
    if code in other.loads or not (line := _line(inner, code)):
        return None
    other = cast(other, F32)
    if is_op(x, "mul"):
        minimum = _ZERO if line.minimum is _ZERO else line.minimum * other
        return _Line(line.scale * other, line.zero, minimum)
    if is_op(x, "sub") and inner is not x.args[0]:
        return None
    if line.scale is _ONE and line.minimum is _ZERO:
        return replace(line, zero=_sum(line.zero, other if is_op(x, "sub") else -other))
    return replace(line, minimum=_sum(line.minimum, -other if is_op(x, "sub") else other))


def _sum(a: Scalar, b: Scalar) -> Scalar:
    return b if a is _ZERO else a + b


@dataclass
class _Product:
    """The nodes that stand for one contraction."""

    node: Compute
    found: Contraction
    blocks: list[Var]
    member: Var  # the loop within a block
    nodes: list[Node] = field(default_factory=list)

    def add(
        self,
        axes: Sequence[Dim],
        body: Scalar,
        over: Sequence[Var] = (),
        combiner: str | None = None,
        role: str = "",
    ) -> Load:
        """Adds a node on some of the loops, and gives its element."""
        shape, steps = extents(axes), extents(over)
        body = substitute(body, [*axes, *over], loop_vars((*shape, *steps)))
        result = Tensor(body.dtype, shape)
        self.nodes.append(
            Compute(result, body, steps, combiner, sources=self.node.sources, role=role)
        )
        return result[axes]

    def build(self, code: Load, line: _Line, dot: Dot, bits: int, least: int) -> None:
        x, member = self.found.left, self.member
        rows = [*(axis for axis in varying(self.node.axes) if axis in x.leaves), *self.blocks]
        step = self.add(
            rows, self.add(rows, abs(x), [member], "max", "block_scale") * (1 / _MAX_COUNT)
        )
        inverse = select(step >= float(np.finfo(F32).tiny), 1 / step, 0)
        nearest = bitcast(apply("fma", x, inverse, ROUNDING_BIAS), I32)
        count = cast(self.add([*rows, member], cast(nearest, dot.left), role="block_round"), I32)

        # The mask changes no code. It is the proof that the instruction cannot saturate.
        shift = -least if dot.right == U8 or bits < 8 else -least - 128
        codes = cast(cast(code, U8) + shift % 256, U8) & 2**bits - 1
        *outer, column = varying(self.node.axes)
        term = count * cast(cast(codes, U8 if shift == -least and dot.right != I8 else I8), I32)
        inner = self.add([*outer, *self.blocks, column], term, [member], "add", BLOCK_PRODUCT)

        zero, counts = line.zero + shift, self.add(rows, count, [member], "add", "block_sum")
        if line.minimum is _ZERO and isinstance(zero, Const) and zero.value in range(256):
            start = self.add(rows, counts * -int(zero.value)) if zero.value else 0
            value = cast(inner + start, F32) * line.scale
        else:
            offset = _sum(line.minimum, -line.scale * zero) if zero is not _ZERO else line.minimum
            value = apply(
                "fma", cast(inner, F32), line.scale, offset * self.add(rows, cast(counts, F32))
            )
        steps = loop_vars(extents(self.blocks), self.node.result.rank)
        body = substitute(value * step, self.blocks, steps)
        self.nodes.append(
            replace(self.node, body=body, reduction=extents(self.blocks) or (1,), may_round=False)
        )


def _best_dot(target: TargetArch, bits: int) -> Dot | None:
    """Activations are signed, and codes are made to suit the instruction."""
    ranges = whole_range(I8), (0, 2**bits - 1)
    usable = (dot for dot in target.dots(I32) if dot.left.kind == "i" and dot.run(*ranges))
    return next(usable, None)


def _rewritten(node: Compute, weights: Mapping[Tensor, Weight], target: TargetArch) -> list[Node]:
    found = contraction_of(split := with_split_reduction(node))
    if not found or is_empty(node) or has_branch(node.body) or node.result.dtype != F32:
        return [node]
    if any(x.children or is_sliding(split, x) for x in split.loads):
        return [node]
    loops, fields = varying(split.reduction_axes), found.right.loads
    codes = [
        x for x in fields if x.dtype in (I8, U8) and x.leaves.issuperset((*loops, found.column))
    ]
    if len(codes) != 1 or any(x.tensor not in weights for x in fields):
        return [node]
    others = frozenset().union(*(x.leaves for x in fields if x is not codes[0]))
    choices = [
        (size, x) for size in _BLOCKS for x in loops if x not in others and x.extent % size == 0
    ]
    bits, least = bits_for(*weights[codes[0].tensor].range)
    if not (choices and (dot := _best_dot(target, bits)) and _line(found.right, codes[0])):
        return [node]
    (size, loop), first = choices[0], node.result.rank + len(split.reduction)
    block, member = loop_vars((loop.extent // size, size), first)
    left, right, code = (
        substitute(x, [loop], [block * size + member]) for x in (found.left, found.right, codes[0])
    )
    assert isinstance(code, Load) and isinstance(member, Var)
    line = _line(right, code)
    assert line
    blocks = varying([*(x for x in loops if x is not loop), block])
    product = _Product(split, replace(found, left=left), blocks, member)
    product.build(code, line, dot, max(bits, 1), least)
    return product.nodes


def run(program: Program) -> None:
    if program.precision == "f32":
        return
    weights, is_asked = constants(program.graph), program.quantize in ("int8", "int4")
    for graph in program.graph.scopes():
        nodes: list[Node] = []
        for node in graph.nodes:
            if isinstance(node, Compute) and node.reduction and (node.may_round or is_asked):
                nodes += _rewritten(node, weights, program.target)
            else:
                nodes.append(node)
        graph.nodes = nodes
