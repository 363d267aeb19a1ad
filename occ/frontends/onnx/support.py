"""Tells which of a model's operators cannot be compiled."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache

import onnx

from occ.errors import OccError
from occ.frontends.onnx.functions import FunctionKey, has_body
from occ.frontends.onnx.registry import find_lowering
from occ.frontends.onnx.schemas import find_schema
from occ.frontends.onnx.structure import all_nodes, domain_of, opsets_of
from occ.ops.limits import MAX_NESTING

NEWEST_OPSET = 29  # a later one may give an operator a meaning that no lowering here knows


def local_functions(model: onnx.ModelProto) -> dict[FunctionKey, onnx.FunctionProto]:
    return {(domain_of(f), f.name, f.overload): f for f in model.functions}


def function_key(node: onnx.NodeProto) -> FunctionKey:
    return domain_of(node), node.op_type, node.overload


def operator_name(node: onnx.NodeProto) -> str:
    return f"{domain_of(node)}.{node.op_type}".removeprefix(".")


def is_supported(domain: str, name: str, opset: int) -> bool:
    schema = find_schema(domain, name, opset)
    if schema is None and not domain:
        return False
    return find_lowering(domain, name, opset) is not None or bool(schema and has_body(schema))


def expanded_size(model: onnx.ModelProto) -> int:
    """How many nodes the model has once its own functions are expanded."""
    functions = local_functions(model)

    @cache
    def size_of(key: FunctionKey, depth: int) -> int:
        if key not in functions:
            return 1
        if depth == MAX_NESTING:
            raise OccError(f"its functions nest past the limit of {MAX_NESTING}")
        return sum(size_of(function_key(n), depth + 1) for n in all_nodes(functions[key].node)) + 1

    return sum(size_of(function_key(node), 0) for node in all_nodes(model.graph.node))


def unsupported_operators(model: onnx.ModelProto) -> Counter[str]:
    """How often each occurs, in the graph, its subgraphs and the functions that they call."""
    found: Counter[str] = Counter()
    functions, called = local_functions(model), set()
    pending: list[tuple[Iterable[onnx.NodeProto], Mapping[str, int]]]
    pending = [(model.graph.node, opsets_of(model))]
    while pending:
        nodes, opsets = pending.pop()
        for node in all_nodes(nodes):
            domain, name, _ = key = function_key(node)
            if key not in functions:
                if not is_supported(domain, name, opsets.get(domain, 0)):
                    found[operator_name(node)] += 1
            elif key not in called:
                called.add(key)
                pending.append((functions[key].node, {**opsets, **opsets_of(functions[key])}))
    return found
