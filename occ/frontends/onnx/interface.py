"""A model's inputs and outputs as it declares them, and as the user's options fix them."""

import itertools
from collections.abc import Mapping, Sequence

import onnx

from occ.abi.signature import TensorSpec
from occ.abi.sizes import given_sizes, substituted
from occ.errors import OccError


def input_infos(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """An input that has an initializer is a weight."""
    stored = {tensor.name for tensor in graph.initializer}
    stored.update(sparse.values.name for sparse in graph.sparse_initializer)
    return [info for info in graph.input if info.name not in stored]


def declared_shape(info: onnx.ValueInfoProto) -> tuple[int | str, ...] | None:
    """None if even the rank is unknown. A dimension with neither size nor name is "?"."""
    if not info.type.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else str(dim.dim_param or "?")
        for dim in info.type.tensor_type.shape.dim
    )


def input_specs(
    graph: onnx.GraphProto, shapes: Mapping[str, Sequence[int]], dims: Mapping[str, int]
) -> tuple[TensorSpec, ...]:
    infos = input_infos(graph)
    names = [str(info.name) for info in infos]
    if len(set(names)) < len(names):
        raise OccError(f"two inputs are named {max(names, key=names.count)!r}")
    taken = {dim for info in infos for dim in declared_shape(info) or ()}
    specs = [_declared_spec(info, shapes.get(info.name), taken) for info in infos]
    return tuple(substituted(specs, given_sizes(specs, shapes, dims)))


def _declared_spec(
    info: onnx.ValueInfoProto, given: Sequence[int] | None, taken: set[int | str]
) -> TensorSpec:
    name = str(info.name)
    if (kind := info.type.WhichOneof("value")) != "tensor_type":
        what = f"is of {kind.replace('_', ' ')}" if kind else "has no type"
        raise OccError(f"input {name!r} {what}, and a compiled model takes only tensors")
    if (shape := declared_shape(info)) is None:
        if given is None:
            raise OccError(f"input {name!r} has no declared rank", f"--shape {name}=1x2x3")
        shape = ("?",) * len(given)
    named = tuple(
        _fresh(f"{name}_dim{axis}", taken) if dim == "?" else dim for axis, dim in enumerate(shape)
    )
    return TensorSpec(name, info.type.tensor_type.elem_type, named)


def _fresh(stem: str, taken: set[int | str]) -> str:
    name = next(name for k in itertools.count() if (name := stem + "_" * k) not in taken)
    taken.add(name)
    return name
