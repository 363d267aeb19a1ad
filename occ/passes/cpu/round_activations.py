"""Multiplies block-quantised weights by activations that are rounded to int8, a block at a time.

With weights `scale * (code - zero) + minimum` and activations `step * count`, a block's sum is
`step * (scale * sum(count * code) + (minimum - scale * zero) * sum(count))`. The inner sums become
an integer contraction, and the rest a sum over its blocks, which `fuse-tails` keeps in one kernel.

It is done only where the model or `--quantize` allows it, and `--precision f32` does not forbid it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from occ.ir import index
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
from occ.ir.rounding import BIAS, low_bits
from occ.ir.scalar import Const, Load, Scalar, Tensor, apply, cast, const, is_op, select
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

    def _rounded(self, dtype: np.dtype, zero: int | None) -> list[Scalar]:
        """An activation's step and count, and its block's sum of counts, times any `-zero`."""
        x, member = self.found.left, self.member
        rows: list[Dim] = [
            *(axis for axis in varying(self.node.axes) if axis in x.leaves),
            *self.blocks,
        ]
        place = rows
        if isinstance(x, Load) and any(
            is_sliding(self.node, each) for each in self.node.loads
        ):  # whose blocks the windows share
            rows = [index.var(member.position + 1, x.tensor.size // member.extent)]
            place = [x.offset // member.extent]
            x = x.tensor[index.unflatten(rows[0] * member.extent + member, x.tensor.shape)]
        step = self.add(
            rows, self.add(rows, abs(x), [member], "max", "block_scale") * (1 / _MAX_COUNT)
        )
        inverse = select(step >= float(np.finfo(F32).tiny), 1 / step, 0)
        nearest = low_bits(apply("fma", x, inverse, BIAS))
        count = cast(self.add([*rows, member], cast(nearest, dtype), role="block_round"), I32)
        counts: Scalar = const(0, I32)
        if zero != 0:
            counts = self.add(rows, count, [member], "add", "block_sum")
            counts = self.add(rows, cast(counts, F32) if zero is None else counts * -zero)
        return [substitute(part, rows, place) for part in (step, count, counts)]

    def build(self, code: Load, line: _Line, dot: Dot, bits: int, least: int) -> None:
        # The mask changes no code. It is the proof that the instruction cannot saturate.
        shift = -least if dot.right == U8 or bits < 8 else -least - 128
        codes = cast(cast(code, U8) + shift % 256, U8) & 2**bits - 1
        zero = line.zero + shift
        is_whole = line.minimum is _ZERO and isinstance(zero, Const) and zero.value in range(256)
        step, count, counts = self._rounded(
            dot.left, int(zero.value) if isinstance(zero, Const) and is_whole else None
        )
        *outer, column = varying(self.node.axes)
        term = count * cast(cast(codes, I8 if dot.right == I8 or shift != -least else U8), I32)
        inner = self.add([*outer, *self.blocks, column], term, [self.member], "add", BLOCK_PRODUCT)
        if is_whole:
            value = cast(inner + counts, F32) * line.scale
        else:
            offset = line.minimum if zero is _ZERO else _sum(line.minimum, -line.scale * zero)
            value = apply("fma", cast(inner, F32), line.scale, offset * counts)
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


def _lies_in_blocks(x: Scalar, member: Var) -> bool:
    """Whether the loop reads one of the equal blocks into which an operand's memory divides."""
    return (
        isinstance(x, Load)
        and x.offset % member.extent is member
        and x.tensor.size % member.extent == 0
    )


def _rewritten(node: Compute, weights: Mapping[Tensor, Weight], target: TargetArch) -> list[Node]:
    found = contraction_of(split := with_split_reduction(node))
    if not found or is_empty(node) or has_branch(node.body) or node.result.dtype != F32:
        return [node]
    if any(x.children for x in split.loads) or any(is_sliding(split, x) for x in found.right.loads):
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
    if any(is_sliding(split, x) for x in found.left.loads) and not _lies_in_blocks(left, member):
        return [node]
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
        if is_asked and len(nodes) > len(graph.nodes):
            program.honoured.add("quantize")
        graph.nodes = nodes
