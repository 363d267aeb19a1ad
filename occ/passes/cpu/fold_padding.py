"""Folds a padding into the convolution or pooling that reads it, if no inner loop must test it."""

from collections.abc import Mapping

from occ.ir import index
from occ.ir.graph import Compute, Graph, Node
from occ.ir.patterns import contraction_of, estimate, factors_of, padding_of, varying
from occ.ir.program import Program
from occ.ir.scalar import Scalar, Tensor, is_op
from occ.ir.semantics import identity
from occ.ir.weights import Weight
from occ.passes.graph._rewrites import constants, drop_unread, inlined, is_finite_weight
from occ.schedule import tuning
from occ.schedule.matrices import suits_matrices
from occ.targets import TargetArch


def _can_fold(node: Compute, weights: Mapping[Tensor, Weight], target: TargetArch) -> bool:
    factors = factors_of(node.body, node.combiner) or (node.body,)
    padded = {x: found for x in factors if (found := padding_of(_unwidened(x)))}
    if len(padded) != 1 or not node.combiner or not varying(node.axes):
        return False
    ((inside, read, fill),) = padded.values()

    def is_contiguous(axis: index.Var) -> bool:
        return axis not in inside.leaves and index.coefficient(read.offset, axis) == 1

    if contraction := contraction_of(node):
        depths = [axis.extent for axis in varying(node.reduction_axes) if is_contiguous(axis)]
        is_deep = any(isinstance(d, int) and estimate(d) >= tuning.MIN_CHANNELS for d in depths)
        # AMX loads its rows at even steps, with no test for each.
        is_tested = not any(suits_matrices(target, contraction, depth) for depth in depths)
        return is_deep and is_tested and contraction.left in padded
    # A window skips the padding, whereas an infinite weight times zero is not nothing.
    return (
        fill.value == identity(node.combiner, fill.dtype)
        and is_contiguous(varying(node.axes)[-1])
        and all(is_finite_weight(x, weights) for x in factors if x not in padded)
    )


def _unwidened(x: Scalar) -> Scalar:
    return x.args[0] if is_op(x, "cast", "decode") else x


def _fold(graph: Graph, weights: Mapping[Tensor, Weight], target: TargetArch) -> None:
    paddings = {
        node.result: node
        for node in graph.nodes
        if isinstance(node, Compute) and not node.reduction and padding_of(node.body)
    }

    def folded(node: Node) -> Node:
        new = inlined(node, paddings) if isinstance(node, Compute) and node.reduction else node
        return (
            new
            if new is not node and isinstance(new, Compute) and _can_fold(new, weights, target)
            else node
        )

    graph.nodes = [folded(node) for node in graph.nodes]
    drop_unread(graph)


def run(program: Program) -> None:
    weights = constants(program.graph)
    for graph in program.graph.scopes():
        _fold(graph, weights, program.target)
