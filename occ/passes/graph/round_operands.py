"""Rounds the operands of products to float16, as `--precision f16` asks. Sums stay float32."""

from dataclasses import replace

from occ.abi.element_types import FLOAT16
from occ.ir.conversions import to_type
from occ.ir.graph import Compute, Node, copy_of
from occ.ir.patterns import factors_of
from occ.ir.program import Program
from occ.ir.scalar import Load
from occ.ir.semantics import F32
from occ.passes.graph._rewrites import reading


def _rounded(node: Node) -> list[Node]:
    if not isinstance(node, Compute) or node.result.dtype != F32:
        return [node]
    copies = {
        x: copy_of(x.tensor) for x in factors_of(node.body, node.combiner) if isinstance(x, Load)
    }
    maps = [
        replace(x, body=to_type(x.body, FLOAT16), sources=node.sources) for x in copies.values()
    ]
    return [*maps, reading(node, {x: copy.result[x.indices] for x, copy in copies.items()})]


def run(program: Program) -> None:
    for graph in program.graph.scopes() if program.precision == "f16" else ():
        count, graph.nodes = len(graph.nodes), [new for x in graph.nodes for new in _rounded(x)]
        if len(graph.nodes) > count:
            program.honoured.add("precision")
