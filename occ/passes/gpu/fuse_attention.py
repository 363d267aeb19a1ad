"""Makes one kernel of a softmax and the two products around it."""

from occ.codegen.gpu.kernels import target_gpu
from occ.ir.graph import Compute, Graph, Kernel, Node, merged_sources
from occ.ir.patterns import can_be_tail, factors_of
from occ.ir.program import Program
from occ.ir.scalar import Tensor, is_op
from occ.passes.graph._rewrites import inlined
from occ.schedule.gpu.attention import find_attention
from occ.schedule.gpu.placement import why_on_cpu
from occ.schedule.tuning import MAX_FUSED_STAGES
from occ.targets.gpus import GPU


def _is_product(node: Compute) -> bool:
    return bool(node.reduction and factors_of(node.body, node.combiner))


def _before(last: Compute, second: Compute, producers: dict[Tensor, Compute]) -> list[Compute]:
    """The nodes near `last`, as far back as the products before `second`."""
    found = [last]
    for node in found:
        if (node is second or not _is_product(node)) and len(found) < 4 * MAX_FUSED_STAGES:
            found += [x for t in node.reads() if (x := producers.get(t)) and x not in found]
    return found


def _is_lone_scaling(node: Compute, producers: dict[Tensor, Compute]) -> bool:
    """Whether it would be a kernel of its own, having no product whose tail it could be."""
    is_scaling = not node.reduction and is_op(node.body, "mul") and len(node.loads) == 1
    return is_scaling and not any(x in producers for x in node.reads())


def _fuse(graph: Graph, gpu: GPU) -> None:
    users, places = graph.users(), {node: number for number, node in enumerate(graph.nodes)}
    producers = {node.result: node for node in graph.nodes if isinstance(node, Compute)}
    instead: dict[Node, Node | None] = {}
    for second in filter(_is_product, producers.values()):
        user, *others = users.get(second.result, [None])
        has_tail = isinstance(user, Compute) and not others and can_be_tail(second, user)
        last = user if has_tail and isinstance(user, Compute) else second
        near = sorted(_before(last, second, producers), key=places.__getitem__)
        for first in (x for x in near if _is_product(x) and x is not second):
            stages = [first]
            for node in near:
                if any(stage.result in node.reads() for stage in stages):
                    stages.append(node)
            kernel = Kernel("kernel", tuple(stages), sources=merged_sources(*stages))
            is_closed = all(x in stages for stage in stages[:-1] for x in users[stage.result])
            is_free = second in stages and instead.keys().isdisjoint(stages)
            if is_closed and is_free and find_attention(stages) and not why_on_cpu(kernel, gpu):
                scalings = {
                    x.result: x
                    for x in near
                    if x not in stages
                    and users.get(x.result) == [second]
                    and _is_lone_scaling(x, producers)
                }
                instead |= dict.fromkeys([*stages, *scalings.values()])
                instead[last] = inlined(kernel, scalings)
    graph.nodes = [new for node in graph.nodes if (new := instead.get(node, node))]


def run(program: Program) -> None:
    for graph in program.graph.scopes():
        _fuse(graph, target_gpu(program))
