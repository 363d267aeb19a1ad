"""Uses PyTorch's decompositions to rewrite a program in operations that have lowerings."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from occ.errors import OccError, cause_of
from occ.frontends.pytorch.private import (
    DispatchKey,
    HigherOrderOperator,
    OpOverload,
    core_aten_decompositions,
    decomposition_table,
    schema_of,
)
from occ.frontends.pytorch.registry import lowerings

aten = torch.ops.aten

_MAX_ROUNDS = 3
# Composite operations whose result never shares memory with an operand. Others may, unannounced.
_FRESH: tuple = (aten.conv1d, aten.conv2d, aten.conv3d, aten.linear, aten.matmul)
_FRESH += (aten.batch_norm, aten.layer_norm, aten.group_norm)


def name_of(target: OpOverload) -> str:
    """As the `torch` dialect has it, less its "torch."."""
    return str(target).removesuffix(".default")


def functional_name(node: Node) -> str:
    """An operation in place is one that returns a new tensor, once nothing can see the old."""
    namespace, family, *overload = name_of(node.target).split(".")
    if schema_of(node.target).is_mutable:
        family = family.replace("__i", "__") if family.endswith("__") else family.removesuffix("_")
    return ".".join((namespace, family, *overload))


def decomposed(program: ExportedProgram) -> ExportedProgram:
    """Retracing takes about as long as the export did, so it is done only where it is needed."""
    table: dict[OpOverload, Callable] | None = None
    for _ in range(_MAX_ROUNDS):
        pending = {n.target for n in _calls(program.graph_module) if not _is_ready(n)}
        found = {op: decomposition_table[op] for op in pending if op in decomposition_table}
        if not (pending if table is None else found.keys() - table.keys()):
            break
        if table is None:
            pure = {op: how for op, how in found.items() if not schema_of(op).is_mutable}
            table = pure | core_decompositions(pending)
        else:
            table |= found
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                program = program.run_decompositions(table)
        except Exception as error:
            cause = cause_of(error)
            raise OccError(f"PyTorch cannot decompose it: {cause}") from error
    return program


def core_decompositions(forced: Any = ()) -> dict[OpOverload, Callable]:
    """PyTorch's own set, less the operations that are better lowered whole."""
    table = torch.export.default_decompositions()
    return {op: how for op, how in table.items() if op in forced or name_of(op) not in lowerings()}


def all_decompositions() -> dict[OpOverload, Callable]:
    """For a tracer that makes one pass: whatever PyTorch has for an operation with no lowering."""
    others = (op for op in decomposition_table if isinstance(op, OpOverload))
    table = {op: decomposition_table[op] for op in others if name_of(op) not in lowerings()}
    return {op: how for op, how in table.items() if not schema_of(op).is_mutable} | {
        op: how for op, how in core_aten_decompositions().items() if name_of(op) not in lowerings()
    }


def _calls(module: GraphModule) -> Iterator[Node]:
    for inner in module.modules():
        if isinstance(inner, GraphModule):
            yield from (node for node in inner.graph.nodes if node.op == "call_function")


def _is_ready(node: Node) -> bool:
    target = node.target
    if not isinstance(target, OpOverload):
        return not isinstance(target, HigherOrderOperator)
    if functional_name(node) not in lowerings():
        return False
    if target == aten.lstm.input:  # the lowering takes no projections
        hidden, cell = (state.meta["val"] for state in node.args[1])
        return hidden.shape[-1] == cell.shape[-1]
    return not schema_of(target).is_mutable or _is_private(node.args[0])


def _is_private(node: Node) -> bool:
    """Whether only one operation can see this tensor's memory."""
    target = node.target
    if len(node.users) > 1 or not isinstance(target, OpOverload):
        return False
    if schema_of(target).is_mutable:
        return _is_private(node.args[0])
    if target.has_kernel_for_dispatch_key(DispatchKey.CompositeImplicitAutograd):
        return target.overloadpacket in _FRESH
    return not target.is_view and target != aten._unsafe_view.default
