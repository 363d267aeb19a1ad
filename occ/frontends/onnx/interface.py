"""A model's inputs and outputs as it declares them, and as the user's options fix them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx

from occ.abi.signature import TensorSpec
from occ.errors import OccError, UsageError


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
    """A size given for a named dimension holds for every input that has it."""
    infos = input_infos(graph)
    names = [str(info.name) for info in infos]
    if len(set(names)) < len(names):
        raise OccError(f"two inputs are named {max(names, key=names.count)!r}")
    for name in shapes:
        if name not in names:
            raise UsageError(f"there is no input {name!r}; the inputs are {_listed(names)}")
    taken = {dim for info in infos for dim in declared_shape(info) or ()}
    specs = [_declared_spec(info, shapes.get(info.name), taken) for info in infos]
    symbols = [dim for spec in specs for dim in spec.shape if isinstance(dim, str)]
    for name, size in dims.items():
        if name not in symbols:
            known = _listed(symbols)
            raise UsageError(f"there is no dimension {name!r}; the symbolic ones are {known}")
        if size < 0:
            raise UsageError(f"dimension {name!r} cannot be {size}")
    sizes = {name: int(size) for name, size in dims.items()}
    for spec in specs:
        if spec.name in shapes:
            _bind(spec, [int(size) for size in shapes[spec.name]], sizes)
    return tuple(
        replace(spec, shape=tuple(sizes.get(d, d) if isinstance(d, str) else d for d in spec.shape))
        for spec in specs
    )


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


def _bind(spec: TensorSpec, given: Sequence[int], sizes: dict[str, int]) -> None:
    declared, shown = " x ".join(map(str, spec.shape)), "x".join(map(str, given))
    padded = [1] * len(spec.shape) + [max(size, 0) for size in given]
    example = [
        dim if isinstance(dim, int) else sizes.get(dim, size)
        for dim, size in zip(spec.shape, padded[len(given) :])
    ]
    hint = f"--shape {spec.name}={'x'.join(map(str, example))}"
    subject, but = f"input {spec.name!r}", f"but --shape gives {shown}"
    if len(given) != len(spec.shape):
        raise UsageError(f"{subject} has rank {len(spec.shape)} ({declared}), {but}", hint)
    for dim, size in zip(spec.shape, given):
        if size < 0 or (isinstance(dim, int) and dim != size):
            raise UsageError(f"{subject} is {declared}, {but}", hint)
        if isinstance(dim, str) and sizes.setdefault(dim, size) != size:
            raise UsageError(f"{subject} is {declared} with {dim} = {sizes[dim]}, {but}", hint)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, dict.fromkeys(names))) or "none"
