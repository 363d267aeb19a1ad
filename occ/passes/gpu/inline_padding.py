"""Lets a reduction read an unpadded tensor. On a GPU the test costs less than a launch does."""

from occ.ir.graph import Compute, Node
from occ.ir.program import Program
from occ.ir.scalar import Const, Scalar, is_op
from occ.passes.graph._rewrites import drop_unread, inlined


def _unconverted(x: Scalar) -> Scalar:
    return _unconverted(x.args[0]) if is_op(x, "cast", "decode", "round") else x


def _is_padding(node: Node) -> bool:
    if not isinstance(node, Compute) or node.reduction or len(node.loads) != 1:
        return False
    if not is_op(choice := _unconverted(node.body), "when"):
        return False
    _, inside, fill = choice.args
    return _unconverted(inside) in node.loads and isinstance(fill, Const)


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        paddings = {x.result: x for x in graph.nodes if isinstance(x, Compute) and _is_padding(x)}
        graph.nodes = [
            inlined(node, paddings) if isinstance(node, Compute) and node.reduction else node
            for node in graph.nodes
        ]
        drop_unread(graph)
