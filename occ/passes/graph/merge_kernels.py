"""Outlines each computation as a kernel, and gives equal kernels one name and so one function."""

from collections import Counter
from collections.abc import Sequence

from occ.ir.graph import Compute, Kernel
from occ.ir.outline import outline
from occ.ir.patterns import contraction_of, is_reshape, is_sliding
from occ.ir.program import Program
from occ.passes.graph._rewrites import stages_of


def _kind(stages: Sequence[Compute]) -> str:
    reductions = [stage for stage in stages if stage.reduction]
    if not reductions:
        return "map"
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
                key = outline(Kernel("", stages)).key
                if key not in names:
                    kind = _kind(stages)
                    names[key] = f"{kind}_{counts[kind]}"
                    counts[kind] += 1
                graph.nodes[number] = Kernel(names[key], stages, sources=node.sources)
