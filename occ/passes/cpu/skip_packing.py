"""Lets a product of a symbolic number of rows skip its packing when the rows turn out to be few.

Packing an operand that lies along the sum transposes it, which costs several passes over it.
"""

from dataclasses import replace

from occ.ir import index
from occ.ir.graph import Compute, Graph, If, Kernel, Node, stages_of
from occ.ir.patterns import contraction_of, invariants, varying
from occ.ir.program import Program
from occ.ir.scalar import apply
from occ.passes.graph._rewrites import inlined
from occ.schedule import tuning
from occ.schedule.fusion import steps_of


def _alone(node: Node, *before: Node) -> Graph:
    """A graph that gives what the node does, as another tensor."""
    *earlier, last = stages_of(node)
    last = replace(last, result=replace(last.result))
    own = replace(node, stages=(*earlier, last)) if isinstance(node, Kernel) else last
    return Graph(nodes=[*before, own], outputs=[last.result])


def _unpacked(user: Node, pack: Compute) -> Node:
    first, *tail = stages_of(user := inlined(user, {pack.result: pack}))
    first = replace(first, schedule={})
    return replace(user, stages=(first, *tail)) if isinstance(user, Kernel) else first


def _either(user: Node | None, pack: Compute) -> If | None:
    stages = stages_of(user)
    if not user or len(steps_of(stages)) != 1 or not (found := contraction_of(stages[0])):
        return None
    is_few = apply("le", found.height, tuning.MAX_UNPACKED_ROWS)
    if not is_few.leaves or pack.result not in (x.tensor for x in found.right.loads):
        return None
    direct = _unpacked(user, pack)
    product = stages_of(direct)[0]
    found, loops = contraction_of(product), varying(product.reduction_axes)
    if not found or any(index.coefficient(x.offset, loops[-1]) != 1 for x in found.right.loads):
        return None
    return If(user.results, (), is_few, _alone(direct), _alone(user, pack), sources=user.sources)


def run(program: Program) -> None:
    once = invariants(program.graph)
    for graph in program.graph.scopes():
        users = graph.users()
        changed: dict[Node | None, Node | None] = {}
        for pack in graph.nodes:
            if isinstance(pack, Compute) and pack.role == "pack" and pack.result not in once:
                user, *others = users[pack.result]
                if not others and user not in changed and (branch := _either(user, pack)):
                    changed |= {pack: None, user: branch}
        graph.nodes = [new for node in graph.nodes if (new := changed.get(node, node))]
