"""Makes it evident where both factors of a product are 16-bit floats, as matrix instructions need.

They are so in the model, or `--precision` asks for it. An operand is stored in 16 bits if that
takes no kernel of its own. Any other is rounded as it is read.
"""

from collections.abc import Container, Mapping
from dataclasses import replace

from occ.abi.element_types import BFLOAT16, FLOAT16, ElementType
from occ.ir.conversions import decode, encode, narrow_type, to_type
from occ.ir.graph import Compute, Graph, Node
from occ.ir.index import loop_vars
from occ.ir.patterns import contraction_of, invariants, is_map
from occ.ir.program import Program
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Scalar, Tensor, is_op
from occ.ir.semantics import F32
from occ.passes.graph._rewrites import drop_unread, inlined

_ASKED = {"f16": FLOAT16, "bf16": BFLOAT16}


def _narrow_tensors(graph: Graph) -> dict[Tensor, ElementType]:
    found: dict[Tensor, ElementType] = {}
    for node in graph.nodes:
        is_choice = isinstance(node, Compute) and node.combiner in (None, "max", "min")
        if is_choice and (type := narrow_type(node.scalars[0], found)):
            found[node.results[0]] = type
    return found


def _inline_roundings(graph: Graph, weights: Container[Tensor]) -> None:
    """Those of a tensor that has other users too, and so cannot be stored rounded."""
    users = graph.users()
    roundings = {
        node.result: node
        for node in graph.nodes
        if isinstance(node, Compute) and is_map(node) and is_op(node.body, "round")
        if isinstance(source := node.body.args[0], Load) and source.tensor not in weights
        if len(users[source.tensor]) > 1
    }
    graph.nodes = [inlined(x, roundings) if contraction_of(x) else x for x in graph.nodes]
    drop_unread(graph)


def _store_as_codes(graph: Graph, types: Mapping[Tensor, ElementType]) -> None:
    users = graph.users()
    codes = {
        node.result: Tensor(types[node.result].stored, node.result.shape)
        for node in graph.nodes
        if isinstance(node, Compute) and is_map(node) and node.result in types
        if all(isinstance(user, Compute) for user in users[node.result])
    }

    def read(load: Load) -> Scalar:
        old = load.tensor
        return decode(codes[old][load.indices], types[old]) if old in codes else load

    for number, node in enumerate(graph.nodes):
        graph.nodes[number] = node = node.rewritten(Rewriter(on_load=read))
        if isinstance(node, Compute) and node.result in codes:
            body = encode(node.body, types[node.result])
            graph.nodes[number] = replace(node, result=codes[node.result], body=body)


def _narrow(graph: Graph, program: Program, allowed: Container[str]) -> None:
    weights, asked = invariants(program.graph), _ASKED.get(program.precision or "")
    _inline_roundings(graph, weights)
    known, operands, nodes = _narrow_tensors(graph), dict[Tensor, ElementType](), list[Node]()

    def rounded(x: Scalar, type: ElementType, user: Compute) -> Scalar:
        if narrow_type(x) is type:
            return x
        if narrow_type(x, known) is type:
            operands.update(
                {load.tensor: type for load in x.loads if known.get(load.tensor) is type}
            )
        elif isinstance(x, Load) and x.tensor in weights:
            code = encode(to_type(x.tensor[loop_vars(x.tensor.shape)], type), type)
            nodes.append(
                copy := Compute(Tensor(code.dtype, x.tensor.shape), code, sources=user.sources)
            )
            return decode(copy.result[x.indices], type)
        return to_type(x, type)

    for node in graph.nodes:
        if isinstance(node, Compute) and contraction_of(node) and node.result.dtype == F32:
            left, right = (narrow_type(x, known) for x in node.body.args)
            type = left if left is right and left else asked
            if type and type.name in allowed:
                a, b = (rounded(x, type, node) for x in node.body.args)
                node = replace(node, body=a * b)
                program.honoured.update(["precision"] * (type is asked))
        nodes.append(node)
    graph.nodes = nodes
    _store_as_codes(graph, operands)


def run(program: Program) -> None:
    gpu = program.target.gpu
    for graph in program.graph.scopes() if gpu and gpu.matrix else ():
        _narrow(graph, program, gpu.matrix.types if gpu and gpu.matrix else ())
