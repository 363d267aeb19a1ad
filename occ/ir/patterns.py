"""Recognises the kinds of computation from subscripts and payloads alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from occ.ir import index
from occ.ir.graph import Compute, Constant, Graph, Kernel, Node, stages_of
from occ.ir.index import Dim, Expr, Shape
from occ.ir.outline import used_symbols
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const, Load, Op, Scalar, Tensor, is_op, walk
from occ.ir.semantics import INEXACT

# The role of an integer contraction over one block of a sum, whose user adds the blocks up.
BLOCK_PRODUCT = "block_product"
PAIRED_PRODUCT = "paired_product"  # of one whose steps are in pairs that 16 bits can sum
BLANK = "blank"  # of a fill that need not run, since updates overwrite all of it
WINOGRAD_FILTER = "winograd_filter"  # of a transform that runs once, on whatever copy there is

_MIN_SAMPLED_PLANES = 16
_COSTS = dict.fromkeys(INEXACT, 60) | {
    "powf": 120,
    "exp": 16,
    "tanh": 24,
    "log": 24,
    "erf": 30,
    "fma": 1,
    "div": 6,
    "sqrt": 8,
    "decode": 2,
    "encode": 2,
    "round": 8,
}


def cost(x: Scalar) -> int:
    """Roughly the instructions that a vector of `x` takes, loads apart."""
    return sum(_COSTS.get(part.op, 1) for part in walk(x) if isinstance(part, Op))


def is_map(node: Node | None) -> bool:
    return isinstance(node, Compute) and not node.reduction


def is_empty(node: Compute) -> bool:
    """Whether the payload is never evaluated."""
    return 0 in (*node.result.shape, *node.reduction)


def is_blank(node: Node) -> bool:
    return any(stage.role == BLANK for stage in stages_of(node))


def is_reshape(node: Node) -> bool:
    """Whether the node's result has the very bytes of its operand."""
    return (
        isinstance(node, Compute)
        and not node.reduction
        and isinstance(node.body, Load)
        and not node.body.children
        and node.body.tensor.size == node.result.size
        and node.body.offset == node.result[node.axes].offset
    )


def invariants(graph: Graph) -> set[Tensor]:
    """The constants, and what the outermost scope computes from them alone."""
    found = {node.result for node in graph.walk() if isinstance(node, Constant)}
    for node in graph.nodes:
        is_pure = isinstance(node, Compute | Kernel) and found.issuperset(node.reads())
        if is_pure and not used_symbols(node) and not is_blank(node):
            found.update(node.results)
    return found


def is_sliding(node: Compute, load: Load, along: Sequence[Dim] | None = None) -> bool:
    """Whether neighbouring elements of the result read overlapping windows of the operand."""
    for subscript in load.indices:
        for axis, tap in product(varying(along or node.axes), varying(node.reduction_axes)):
            stride, dilation = (index.coefficient(subscript, loop) for loop in (axis, tap))
            if stride is None or dilation is None or 0 in (stride, dilation):
                continue
            overlaps = estimate(stride) < estimate(dilation * tap.extent)
            if overlaps and dilation != stride * axis.extent:
                return True
    return False


def sampled_channel(node: Compute, load: Load) -> index.Var | None:
    """The loop over the planes of an operand, each of which a sum reads at the same odd points."""
    if not node.reduction or sum(bool(getattr(x, "lookups", ())) for x in load.indices[-2:]) < 2:
        return None
    loops = (x for x in varying(load.indices) if x in node.axes and x not in _looked_up(load))
    return next((x for x in loops if estimate(x.extent) >= _MIN_SAMPLED_PLANES), None)


def _looked_up(load: Load) -> set[index.Atom]:
    return {leaf for child in load.children for leaf in child.leaves}


def has_branch(x: Scalar) -> bool:
    return any(is_op(part, "when") for part in walk(x))


def can_be_tail(reduction: Compute, user: Compute) -> bool:
    """Whether `user` can be applied to each total of `reduction` while it is in a register."""
    return (
        not user.reduction
        and user.result.shape == reduction.result.shape
        and all(x.indices == user.axes for x in user.loads if x.tensor is reduction.result)
        and not has_branch(user.body)
    )


def sums_blocks(product: Compute, user: Compute) -> bool:
    """Whether `user` can take each of a block product's totals while it is in a register."""
    if product.role != BLOCK_PRODUCT or user.combiner != "add" or not contraction_of(product):
        return False
    axes = varying(user.axes)
    loops = (*axes[:-1], *varying(user.reduction_axes), *axes[-1:])
    reads = [load.indices for load in user.loads if load.tensor is product.result]
    is_alike = (
        extents(loops) == product.result.shape
        and product.result.dtype.itemsize == user.result.dtype.itemsize
    )
    return reads == [loops] and is_alike and not has_branch(user.body)


def conjuncts(condition: Scalar) -> list[Scalar]:
    if is_op(condition, "and"):
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [condition]


def padding_of(x: Scalar) -> tuple[Scalar, Load, Const] | None:
    """The condition, the read and the value elsewhere, if `x` reads a padded tensor."""
    if is_op(x, "when") and isinstance(x.args[1], Load) and isinstance(x.args[2], Const):
        return x.args[0], x.args[1], x.args[2]
    return None


def varying(axes: Sequence[Dim]) -> list[index.Var]:
    """The loops of more than one step."""
    return [axis for axis in axes if isinstance(axis, index.Var)]


def extents(axes: Sequence[Dim]) -> Shape:
    return tuple(axis.extent if isinstance(axis, index.Var) else 1 for axis in axes)


def block_periods(axes: Sequence[index.Var], block: Sequence[int]) -> dict[index.Var, int]:
    """How far each axis is unrolled, innermost first."""
    return {axis: block[axis.position] for axis in axes[::-1] if block[axis.position] > 1}


def estimate(x: Dim) -> int:
    """A size to plan by: a symbolic dimension is taken to be moderately large."""
    if not isinstance(x, Expr):
        return x
    typical = {atom: min(max(1, *map(abs, atom.bounds)), 128) for atom in x.atoms}
    return max(math.prod(map(typical.__getitem__, atoms), start=abs(f)) for atoms, f in x.terms)


def memory_order(axes: Sequence[index.Var], term: Scalar) -> tuple[index.Var, ...]:
    """Reduction loops in the order that walks the operand with the smallest steps innermost."""

    def steps(load: Load) -> list[int]:
        strides = (index.coefficient(load.offset, axis) for axis in axes)
        return [abs(estimate(stride)) if stride is not None else 0 for stride in strides]

    candidates = [s for load in term.loads if all(s := steps(load))]
    if not candidates or len(axes) < 2:
        return tuple(axes)
    strides = min(candidates, key=min)
    return tuple(axes[i] for i in sorted(range(len(axes)), key=lambda i: -strides[i]))


def period_of(x: Dim, loop: index.Var) -> int:
    """The length of the aligned runs of a loop's steps along which `x` stays the same."""
    atoms = (a for a in index.all_atoms(x) if isinstance(a, index.Binary) and a.op == "floordiv")
    divisors = {a.right for a in atoms if a.left is loop and isinstance(a.right, int)}
    for divisor in sorted(divisors, reverse=True):
        within = index.var(loop.position, divisor)
        if within not in index.leaves(
            Rewriter([(loop, index.symbol("%run") * divisor + within)]).dim(x)
        ):
            return divisor
    return 1


def divided_loop(
    loops: Sequence[index.Var], subscripts: Sequence[Dim]
) -> tuple[index.Var, Dim] | None:
    """A loop that a subscript divides by a factor of its extent, and that factor."""
    for atom in (atom for x in subscripts for atom in index.all_atoms(x)):
        if isinstance(atom, index.Binary) and atom.op == "floordiv" and atom.left in loops:
            loop, factor = atom.left, atom.right
            assert isinstance(loop, index.Var)
            if loop.extent % factor == 0 and index.leaves(factor).isdisjoint(loops):
                return loop, factor
    return None


@dataclass(frozen=True)
class Contraction:
    """A sum of products in which `right` varies along the column loop and `left` does not."""

    left: Scalar
    right: Scalar
    column: index.Var
    rows: tuple[index.Var, ...]  # the loops along which `right` is reused
    batch: tuple[index.Var, ...]

    @property
    def height(self) -> Dim:
        return index.product(extents(self.rows))


def factors_of(term: Scalar, combiner: str | None) -> tuple[Scalar, ...]:
    """The two factors, if `term` is what a contraction or a depthwise convolution sums."""
    is_product = combiner == "add" and is_op(term, "mul") and all(x.loads for x in term.args)
    return term.args if is_product else ()


def match_contraction(
    axes: Sequence[Dim], column: Dim, term: Scalar, combiner: str | None, is_paired: bool = False
) -> Contraction | None:
    """If it `is_paired`, each panel of columns reads the left factor in its own order."""
    if not isinstance(column, index.Var) or not (factors := factors_of(term, combiner)):
        return None
    left, right = factors if is_paired else sorted(factors, key=lambda x: column in x.leaves)
    if column not in right.leaves or (column in left.leaves and not is_paired):
        return None
    others = [axis for axis in varying(axes) if axis is not column]
    rows = tuple(axis for axis in others if axis not in right.leaves)
    return Contraction(left, right, column, rows, tuple(a for a in others if a not in rows))


def contraction_of(node: Node) -> Contraction | None:
    """The node as a contraction whose columns are its result's innermost axis."""
    if not isinstance(node, Compute) or not (axes := varying(node.axes)):
        return None
    return match_contraction(axes, axes[-1], node.body, node.combiner, node.role == PAIRED_PRODUCT)


def shared_axes(stages: Sequence[Compute]) -> list[tuple[int, ...]]:
    """For each stage, the axes of the loops that all the stages can share, in the same order.

    A step of a shared loop reads only what earlier stages wrote in that same step.
    """
    own = {stage.result: number for number, stage in enumerate(stages)}

    def trace(axis: int) -> list[int] | None:
        found = {len(stages) - 1: axis}
        for number in reversed(range(len(stages))):
            if number not in found:
                return None
            variable = stages[number].axes[found[number]]
            for load in (x for x in stages[number].loads if x.tensor in own):
                uses = [i for i, x in enumerate(load.indices) if variable in index.leaves(x)]
                if len(uses) != 1 or load.indices[uses[0]] is not variable:
                    return None
                if load.tensor.shape[uses[0]] != extents([variable])[0]:
                    return None
                if found.setdefault(own[load.tensor], uses[0]) != uses[0]:
                    return None
        return [found[number] for number in range(len(stages))]

    traces = [t for axis in varying(stages[-1].axes) if (t := trace(axis.position))]
    return [tuple(t[number] for t in sorted(traces)) for number in range(len(stages))]
