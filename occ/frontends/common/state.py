"""Makes state of inputs and outputs of a program."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from occ.abi.element_types import element_type
from occ.abi.metadata import describe_shape
from occ.abi.signature import NO_AXIS, StateSpec, TensorSpec
from occ.errors import OccError, UsageError
from occ.ir.entries import entry_graphs
from occ.ir.graph import Check, Compute, Graph
from occ.ir.index import loop_vars
from occ.ir.program import Program
from occ.ir.scalar import Tensor, equal, from_index
from occ.ir.state import find_append, original

_NAMES_SHOWN = 4


def matched_pairs(program: Program, rules: Sequence[str]) -> dict[int, int]:
    """The output for each input that the rules of `--state` match."""
    signature, pairs = program.signature, dict[int, int]()
    inputs = {spec.name: k for k, spec in enumerate(signature.inputs)}
    for rule in rules:
        output, _, input = rule.partition("=")
        if not (output and input) or output.count("*") != input.count("*"):
            raise UsageError(
                f"--state '{rule}' must be OUTPUT=INPUT, with as many * on each side",
                "--state 'present.*=past_key_values.*'",
            )
        pattern = re.compile("(.*)".join(map(re.escape, output.split("*"))), re.DOTALL)
        found = [
            (k, m) for k, x in enumerate(signature.outputs) if (m := pattern.fullmatch(x.name))
        ]
        if not found:
            raise UsageError(f"--state '{rule}' matches no output of {_some(signature.outputs)}")
        for position, match in found:
            name = "".join(a + b for a, b in zip(input.split("*"), (*match.groups(), "")))
            if name not in inputs:
                raise UsageError(
                    f"--state '{rule}' pairs output '{match[0]}' with '{name}', "
                    f"which is no input of {_some(signature.inputs)}"
                )
            if pairs.get(inputs[name]) != position and (
                inputs[name] in pairs or position in pairs.values()
            ):
                raise UsageError(f"--state pairs '{match[0]}' or '{name}' twice")
            pairs[inputs[name]] = position
    return dict(sorted(pairs.items()))


def settled_sizes(program: Program, pairs: Mapping[int, int]) -> dict[str, int]:
    """The symbolic dimensions of the state to which its next value gives a fixed size."""
    signature = program.signature
    shapes = ((signature.inputs[i].shape, signature.outputs[o].shape) for i, o in pairs.items())
    sizes = (pair for old, new in shapes if len(old) == len(new) for pair in zip(old, new))
    return {old: new for old, new in sizes if isinstance(old, str) and isinstance(new, int)}


def _some(specs: Sequence[TensorSpec]) -> str:
    names = ", ".join(f"'{spec.name}'" for spec in specs[:_NAMES_SHOWN]) or "none"
    return names + (f" and {len(specs) - _NAMES_SHOWN} more" if specs[_NAMES_SHOWN:] else "")


def keep_state(program: Program, pairs: Mapping[int, int], written: Mapping[int, int] = {}) -> None:
    """Both map the position of an input to that of the output which is its next value."""
    graph, signature = program.graph, program.signature
    for old, new in (*pairs.items(), *written.items()):
        specs = signature.inputs[old], signature.outputs[new]
        graph.outputs[new] = _conformed(graph, graph.inputs[old], graph.outputs[new], *specs)
    inputs = [*(k for k in range(len(graph.inputs)) if k not in pairs), *pairs]
    hidden = [*written.values(), *pairs.values()]
    outputs = [*(k for k in range(len(graph.outputs)) if k not in hidden), *hidden]
    graph.inputs = [graph.inputs[k] for k in inputs]
    graph.outputs = [graph.outputs[k] for k in outputs]
    program.signature = replace(
        signature,
        inputs=tuple(signature.inputs[k] for k in inputs),
        outputs=tuple(signature.outputs[k] for k in outputs),
        state=(StateSpec(),) * len(pairs),
        written=tuple(map(inputs.index, written)),
    )
    mark_growth(program)


def _conformed(
    graph: Graph, old: Tensor, new: Tensor, taken: TensorSpec, returned: TensorSpec
) -> Tensor:
    """`new`, with the fixed dimensions of `old`."""
    sizes = list(zip(old.shape, new.shape))
    clashes = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
    if taken.dtype != returned.dtype or old.rank != new.rank or clashes:
        has, needs = (
            f"{element_type(x.dtype).name}, {describe_shape(x.shape)}" for x in (returned, taken)
        )
        raise OccError(
            f"output '{returned.name}' ({has}) cannot be the next value "
            f"of input '{taken.name}' ({needs})"
        )
    shape, sources = tuple(a if isinstance(a, int) else b for a, b in sizes), (returned.name,)
    if shape == new.shape:
        return new
    for a, b in zip(shape, new.shape):
        if a != b:
            message = f"it has a dimension of {{}}, where its state has {a}"
            graph.nodes.append(Check(equal(a, b), message, (from_index(b),), sources=sources))
    graph.nodes.append(copy := Compute(Tensor(new.dtype, shape), new[loop_vars(shape)]))
    return copy.result


def mark_growth(program: Program) -> None:
    """State can be rewound if every entry that appends to some of it changes none of the rest."""
    graph, signature = program.graph, program.signature
    axes: dict[int, int] = {}
    can_rewind, is_reworked = True, set[int]()
    for side in entry_graphs(graph, signature):
        producers = {tensor: node for node in side.nodes for tensor in node.results}
        read = {tensor for node in side.nodes for tensor in node.reads()}
        appends, replaces = False, False
        for number, (i, o) in enumerate(zip(signature.state_inputs, signature.state_outputs)):
            old, new, type = (
                graph.inputs[i],
                side.outputs[o],
                element_type(signature.inputs[i].dtype),
            )
            if append := find_append(old, new, type, producers):
                appends = True
                can_rewind &= axes.setdefault(number, append.axis) == append.axis
            elif original(new, type, producers) is not old:
                replaces = True
                is_reworked.update([number] * (old in read))
        can_rewind &= not (appends and replaces)
    axes = axes if can_rewind and is_reworked.isdisjoint(axes) else {}
    state = tuple(StateSpec(axes.get(k, NO_AXIS)) for k in range(len(signature.state)))
    program.signature = replace(signature, state=state)
