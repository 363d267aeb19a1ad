"""Stores small integers in as few bits as they need: in planes of four, two and one.

A byte of a plane holds neighbours along one axis. For a contraction's operand that is a loop of the
sum, so that all the lanes of a vector shift alike.
"""

import operator
from dataclasses import replace
from functools import reduce

from occ.ir import index
from occ.ir.graph import Compute, Constant, Node
from occ.ir.index import Shape, loop_vars
from occ.ir.patterns import contraction_of, estimate, varying
from occ.ir.program import Program
from occ.ir.ranges import bits_for
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Scalar, Tensor, cast, const, less, when
from occ.ir.semantics import I8, U8
from occ.ir.weights import MIN_NARROW_ELEMENTS
from occ.ops.builder import replaced
from occ.passes.graph._rewrites import drop_unread

_MAX_BITS = 6  # a third plane would cost more to unpack than it saves


def _packing_axis(tensor: Tensor, users: list[Compute]) -> int:
    for user in users:
        found, loops = contraction_of(user), set(varying(user.reduction_axes))
        for load in (x for x in (found.right.loads if found else ()) if x.tensor is tensor):
            used = [index.leaves(subscript) for subscript in load.indices]
            lanes = max((k for k, x in enumerate(used) if found and found.column in x), default=0)
            if steps := [axis for axis in range(lanes) if used[axis] & loops]:
                return steps[-1]
    return max(axis for axis, extent in enumerate(tensor.shape) if extent != 1)


class _Planes:
    def __init__(self, node: Constant, bits: int, least: int, axis: int) -> None:
        self._node, self._least, self._axis = node, least, axis
        self._planes: list[tuple[Compute, int, int]] = []  # each with its bits and their place
        place = 0
        for width in (width for width in (4, 2, 1) if bits & width):
            self._planes.append((self._plane(width, place), width, place))
            place += width
        self.nodes: list[Node] = [plane for plane, _, _ in self._planes]

    def _plane(self, width: int, place: int) -> Compute:
        source, axis, each = self._node.result, self._axis, 8 // width
        shape = replaced(source.shape, axis, index.ceildiv(source.shape[axis], each))
        axes = loop_vars(shape)
        byte: Scalar = const(0, U8)
        for number in range(each):
            position = axes[axis] * each + number
            code = cast(source[replaced(axes, axis, position)] - self._least, U8)
            part = (code >> place & 2**width - 1) << number * width
            byte |= when(less(position, source.shape[axis]), part, 0)
        return Compute(Tensor(U8, shape), byte, sources=self._node.sources)

    def element(self, at: Shape) -> Scalar:
        def part(plane: Compute, width: int, place: int) -> Scalar:
            step, each = at[self._axis], 8 // width
            byte = plane.result[replaced(at, self._axis, step // each)]
            return (byte >> cast(step % each * width, U8) & 2**width - 1) << place

        code = reduce(operator.or_, (part(*plane) for plane in self._planes))
        return cast(code, self._node.result.dtype) + self._least


def run(program: Program) -> None:
    graphs = program.graph.scopes()
    users: dict[Tensor, list[Compute]] = {}
    whole = {tensor for graph in graphs for tensor in graph.outputs}
    for node in program.graph.walk():
        whole.update(node.operands)
        for tensor in dict.fromkeys(load.tensor for load in node.loads):
            users.setdefault(tensor, []).append(node) if isinstance(node, Compute) else whole.add(
                tensor
            )

    def planes_of(node: Node) -> _Planes | None:
        if not isinstance(node, Constant) or node.result in whole or node.result not in users:
            return None
        if node.result.dtype not in (I8, U8) or estimate(node.result.size) < MIN_NARROW_ELEMENTS:
            return None
        (bits, least), axis = (
            bits_for(*node.weight.range),
            _packing_axis(node.result, users[node.result]),
        )
        return _Planes(node, max(bits, 1), least, axis) if bits <= _MAX_BITS else None

    packed = {node.results[0]: x for node in program.graph.walk() if (x := planes_of(node))}

    def unpacked(load: Load) -> Scalar:
        return packed[load.tensor].element(load.indices) if load.tensor in packed else load

    def rewritten(node: Node) -> list[Node]:
        if isinstance(node, Constant) and node.result in packed:
            return [node, *packed[node.result].nodes]
        if isinstance(node, Compute) and any(load.tensor in packed for load in node.loads):
            return [replace(node, body=Rewriter(on_load=unpacked)(node.body))]
        return [node]

    for graph in reversed(graphs if packed else []):
        graph.nodes = [new for node in graph.nodes for new in rewritten(node)]
        drop_unread(graph)
