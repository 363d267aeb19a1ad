"""Keeps narrow weights narrow: what widens one is computed wherever it is read.

`fold-constants` would otherwise store the wide result. A map of weights whose values are all of
one narrow type is stored as that type.
"""

from dataclasses import dataclass, field, replace

from occ.ir.conversions import decode, encode, narrow_type
from occ.ir.evaluate import can_evaluate
from occ.ir.graph import Compute, Constant, Graph, Node
from occ.ir.patterns import estimate, has_branch
from occ.ir.program import Program
from occ.ir.scalar import Scalar, Tensor, is_op
from occ.ir.semantics import BOOL
from occ.ir.weights import MIN_NARROW_ELEMENTS
from occ.passes.graph._rewrites import MAX_PAYLOAD, drop_unread, inlined, payload_size

_MAX_PAYLOAD = 4 * MAX_PAYLOAD  # most of a decoder's is in subscripts, which packing simplifies


def _nbytes(tensors: list[Tensor]) -> int:
    return sum(estimate(tensor.size) * tensor.dtype.itemsize for tensor in tensors)


def _widens(node: Compute) -> bool:
    """A broadcast grows too, but has far more elements than any of its operands."""
    size = estimate(node.result.size)
    if not node.loads:
        return False
    largest = max(node.reads(), key=lambda tensor: estimate(tensor.size))
    is_wider = largest.dtype != BOOL and largest.dtype.itemsize < node.result.dtype.itemsize
    return is_wider and 8 * _nbytes([largest]) >= size


@dataclass
class _Inliner:
    known: set[Tensor] = field(default_factory=set)  # what `fold-constants` can compute
    decoders: dict[Tensor, Compute] = field(default_factory=dict)

    def rewrite(self, graph: Graph) -> None:
        graph.nodes = [new for node in graph.nodes for new in self._rewritten(node)]
        drop_unread(graph)

    def _rewritten(self, node: Node) -> list[Node]:
        for nested in node.graphs:
            self.rewrite(nested)
        if isinstance(node, Constant):
            self.known.add(node.result)
        if not isinstance(node, Compute):
            return [node]
        merged = inlined(node, self.decoders)
        if isinstance(merged, Compute) and payload_size(merged) <= _MAX_PAYLOAD:
            node = merged
        if not (can_evaluate(node) and self.known.issuperset(node.reads())):
            return [node]
        self.known.add(node.result)
        if node.reduction or estimate(node.result.size) < MIN_NARROW_ELEMENTS:
            return [node]
        if not ((type := narrow_type(node.body)) or _widens(node)):
            return [node]
        nodes: list[Node] = []
        if type and not _is_plain_decode(node.body):
            codes = Tensor(type.stored, node.result.shape)
            if has_branch(node.body) or _nbytes([codes]) <= _nbytes(node.reads()):
                nodes.append(replace(node, result=codes, body=encode(node.body, type)))
                node = replace(node, body=decode(codes[node.axes], type))
                self.known.add(codes)
        if not has_branch(node.body) and _nbytes(node.reads()) < _nbytes([node.result]):
            self.decoders[node.result] = node
        return [*nodes, node]


def _is_plain_decode(x: Scalar) -> bool:
    return is_op(x, "decode") and x.args[0] in x.loads


def run(program: Program) -> None:
    _Inliner().rewrite(program.graph)
