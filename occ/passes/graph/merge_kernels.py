"""Outlines each computation as a kernel, and gives equal kernels one name and so one function."""

from collections import Counter
from collections.abc import Sequence

from occ.ir.graph import Compute, Kernel, stages_of
from occ.ir.outline import outline
from occ.ir.patterns import (
    PAIRED_PRODUCT,
    contraction_of,
    has_branch,
    is_reshape,
    is_sliding,
    padding_of,
)
from occ.ir.program import Program
from occ.ir.scalar import Op, is_op, walk

_UNNAMED = ("", PAIRED_PRODUCT)  # roles that say less than a kernel's shape does


def _kind_of_map(node: Compute) -> str:
    if any(load.children for load in node.loads):
        return "gather"
    if padding_of(node.body):
        return "pad"
    if not node.loads:
        return "fill"
    moves = all(is_op(x, "when") for x in walk(node.body) if isinstance(x, Op) and x.loads)
    return ("concat" if has_branch(node.body) else "copy") if moves else "map"


def _kind(stages: Sequence[Compute]) -> str:
    reductions = [stage for stage in stages if stage.reduction]
    if role := next((stage.role for stage in stages if stage.role not in _UNNAMED), None):
        return role
    if not reductions:
        return _kind_of_map(stages[0])
    products = sum(contraction_of(stage) is not None for stage in reductions)
    if products > 1:
        return "attention"
    if (
        len(reductions) > 1
        or not stages[0].reduction
        or stages[0].result.shape != stages[-1].result.shape
    ):
        return "rows"
    if any(is_sliding(stages[0], load) for load in stages[0].loads):
        return "convolution" if products else "window"
    return "matmul" if products else "reduction"


def run(program: Program) -> None:
    names: dict[tuple, str] = {}
    counts: Counter[str] = Counter()
    for graph in program.graph.scopes():
        for number, node in enumerate(graph.nodes):
            # A reshape needs no kernel: its result shares its operand's memory.
            if (stages := stages_of(node)) and not is_reshape(node):
                own = node.schedule if isinstance(node, Kernel) else {}
                key = outline(Kernel("", stages, schedule=own)).key
                if key not in names:
                    kind = _kind(stages)
                    names[key] = f"{kind}_{counts[kind]}"
                    counts[kind] += 1
                graph.nodes[number] = Kernel(names[key], stages, sources=node.sources, schedule=own)
