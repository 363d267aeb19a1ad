"""Recognises what a graph does to its state.

State is an input and an output like any other, which the signature pairs. The memory plan gives
both one buffer where the output is the input after an extension and some updates.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from occ.abi.element_types import ElementType
from occ.abi.signature import Signature
from occ.ir import index
from occ.ir.conversions import Conversion
from occ.ir.graph import Compute, Graph, Kernel, Node, Update
from occ.ir.index import Dim, Symbol, Var
from occ.ir.limits import ends_of
from occ.ir.patterns import is_map
from occ.ir.scalar import Load, Tensor, is_op, less, when

EXTENSION = "extend"  # the role of a map that changes only the first dimension, and pads with zeros


def extension(old: Tensor, length: Dim, sources: tuple[str, ...]) -> Compute:
    result = Tensor(old.dtype, (length, *old.shape[1:]))
    axes = index.loop_vars(result.shape)
    body = when(less(axes[0], old.shape[0]), old[axes], 0)
    return Compute(result, body, sources=sources, role=EXTENSION)


def is_extension(node: Node) -> bool:
    stage = node.stages[-1] if isinstance(node, Kernel) else node
    if not isinstance(stage, Compute) or stage.role != EXTENSION or len(node.reads()) != 1:
        return False
    (old,), shape = node.reads(), stage.result.shape
    return old.shape[1:] == shape[1:] and stage.body is extension(old, shape[0], ()).body


def resident_state(graph: Graph, signature: Signature) -> set[Tensor]:
    """The state, and what it becomes where it lies. A copy of it would cost more than a step."""
    found = {graph.inputs[k] for k in signature.state_inputs}
    for node in graph.walk() if found else ():
        is_update = isinstance(node, Update) and node.base in found
        if is_update or (is_extension(node) and node.reads()[0] in found):
            found.update(node.results)
    return found


def copied_tensor(node: Node | None, type: ElementType) -> Tensor | None:
    """The tensor that a node repeats, perhaps decoded from `type` or encoded as it."""
    if not isinstance(node, Compute) or node.reduction:
        return None
    x = node.body
    while isinstance(x, Conversion) and x.type is type:
        x = x.args[0]
    is_copy = isinstance(x, Load) and x.tensor.shape == node.result.shape and x.indices == node.axes
    return x.tensor if isinstance(x, Load) and is_copy else None


def original(tensor: Tensor, type: ElementType, producers: Mapping[Tensor, Node]) -> Tensor:
    while (source := copied_tensor(producers.get(tensor), type)) is not None:
        tensor = source
    return tensor


@dataclass(frozen=True)
class Append:
    """A map that has the old elements before all of `ends` along an axis, and new ones after."""

    node: Compute
    axis: int
    ends: tuple[Dim, ...]


def find_append(
    old: Tensor, new: Tensor, type: ElementType, producers: Mapping[Tensor, Node]
) -> Append | None:
    node = producers.get(original(new, type, producers))
    axes = [k for k, (a, b) in enumerate(zip(old.shape, new.shape)) if a != b]
    if not (isinstance(node, Compute) and is_map(node) and is_op(node.body, "when")):
        return None
    if len(axes) != 1 or not isinstance(length := old.shape[axes[0]], Symbol):
        return None
    (condition, kept, _), loop = node.body.args, node.axes[axes[0]]
    reads = [x for x in node.loads if original(x.tensor, type, producers) is old]
    if reads != [kept] or kept.indices != node.axes or not isinstance(loop, Var):
        return None
    ends = ends_of(condition, loop)
    if None in ends or length not in ends or not index.is_nonnegative(loop.extent - length):
        return None
    return Append(node, axes[0], tuple(end for end in ends if end is not None))
