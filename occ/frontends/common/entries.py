"""Joins programs as the entries of one, which share their weights and their state."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from occ.abi.element_types import native_type
from occ.abi.metadata import describe_shape
from occ.abi.signature import EntrySpec, Signature, StateSpec, TensorSpec
from occ.errors import OccError
from occ.frontends.common.protocol import ImportedProgram
from occ.frontends.common.state import mark_growth
from occ.ir.entries import dispatch
from occ.ir.graph import Compute, Constant, Graph, Node
from occ.ir.program import Program
from occ.ir.scalar import Tensor, const
from occ.ir.semantics import I64
from occ.ir.weights import weight_bytes

_SELECTOR = TensorSpec("entry", native_type(I64).code, ())


def joined(programs: Mapping[str, Program]) -> ImportedProgram:
    """State of one name is one tensor."""
    state = _shared_state(programs)
    inputs: list[tuple[TensorSpec, Tensor]] = []
    public: list[tuple[TensorSpec, Tensor, str]] = []
    written: list[tuple[TensorSpec, Tensor, str]] = []
    positions, entries = list[int](), list[EntrySpec]()
    for name, program in programs.items():
        own, graph = program.signature, program.graph
        positions += [len(inputs) + k for k in own.written]
        inputs += list(zip(own.inputs, graph.inputs))[: own.state_inputs.start]
        returned = [(spec, tensor, name) for spec, tensor in zip(own.outputs, graph.outputs)]
        public += returned[: own.written_outputs.start]
        written += [returned[k] for k in own.written_outputs]
        entries.append(EntrySpec(name, own.state_inputs.start, own.written_outputs.start))

    sides = [_side(name, x, [*public, *written], state) for name, x in programs.items()]
    inputs += [*state.values(), (_SELECTOR, Tensor(I64, ()))]
    graph = Graph([tensor for _, tensor in inputs], _shared_weights(sides))
    if len(sides) == 1:
        graph.nodes, graph.outputs = graph.nodes + sides[0].nodes, sides[0].outputs
    else:
        dispatch(graph, sides)
    signature = Signature(
        tuple(spec for spec, _ in inputs),
        (*(x[0] for x in public + written), *(spec for spec, _ in state.values())),
        (StateSpec(),) * len(state),
        tuple(entries),
        tuple(positions),
    )
    imported = [x for x in programs.values() if isinstance(x, ImportedProgram)]
    texts = [x.input_text for x in imported if x.input_text]
    result = ImportedProgram(
        graph,
        signature,
        next(iter(programs.values())).target,
        input_text=(lambda: "\n// -----\n".join(text() for text in texts)) if texts else None,
        trees={
            name: trees
            for name, x in programs.items()
            for trees in (x.trees.values() if isinstance(x, ImportedProgram) else ())
        },
    )
    mark_growth(result)
    return result


def _shared_state(programs: Mapping[str, Program]) -> dict[str, tuple[TensorSpec, Tensor]]:
    state: dict[str, tuple[TensorSpec, Tensor]] = {}
    for entry, program in programs.items():
        if program.signature.entries:
            raise OccError(f"entry '{entry}' has entries of its own")
        for k in program.signature.state_inputs:
            spec = program.signature.inputs[k]
            if (first := state.setdefault(spec.name, (spec, program.graph.inputs[k]))[0]) != spec:
                raise OccError(
                    f"the state '{spec.name}' differs in type or shape between entries: it is "
                    f"{describe_shape(first.shape)}, and in '{entry}' {describe_shape(spec.shape)}"
                )
    return state


def _side(
    name: str,
    program: Program,
    outputs: Sequence[tuple[TensorSpec, Tensor, str]],
    state: Mapping[str, tuple[TensorSpec, Tensor]],
) -> Graph:
    own, graph = program.signature, program.graph
    side = Graph([], graph.nodes)
    for _, tensor, entry in outputs:
        if entry != name:
            tensor = Tensor(tensor.dtype, (0,) * tensor.rank)
            side.nodes.append(Compute(tensor, const(0, tensor.dtype)))
        side.outputs.append(tensor)
    pairs = zip(own.state_inputs, own.state_outputs)
    new = {own.inputs[i].name: graph.outputs[o] for i, o in pairs}
    side.outputs += [new.get(key, old) for key, (_, old) in state.items()]
    side.rename({graph.inputs[k]: state[own.inputs[k].name][1] for k in own.state_inputs})
    return side


def _shared_weights(sides: Sequence[Graph]) -> list[Node]:
    """Takes the constants out of the sides, and keeps one of those that are equal."""
    each = [[node for node in side.nodes if isinstance(node, Constant)] for side in sides]
    kinds = Counter(kind for nodes in each for kind in {_kind(node) for node in nodes})
    first: dict[Hashable, Constant] = {}
    for side, nodes in zip(sides, each):
        renamed = {}
        for node in nodes:
            key: Hashable = node
            if kinds[_kind(node)] > 1:
                key = _kind(node), hashlib.sha256(weight_bytes(node.weight)).digest()
            renamed[node.result] = first.setdefault(key, node).result
        side.nodes = [node for node in side.nodes if not isinstance(node, Constant)]
        side.rename({old: new for old, new in renamed.items() if old is not new})
    return list(first.values())


def _kind(node: Constant) -> tuple[np.dtype, tuple[int, ...]]:
    return node.weight.dtype, node.weight.shape
