"""Applies --shape and --dim to a model's inputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from occ.abi.signature import Signature, TensorSpec
from occ.errors import UsageError


def given_sizes(
    inputs: Sequence[TensorSpec], shapes: Mapping[str, Sequence[int]], dims: Mapping[str, int]
) -> dict[str, int]:
    """The size of each symbolic dimension that the options fix, in every input that has it."""
    names, symbols = [spec.name for spec in inputs], Signature(tuple(inputs), ()).symbols
    for name in shapes:
        if name not in names:
            raise UsageError(f"there is no input {name!r}; the inputs are {_listed(names)}")
    for name, size in dims.items():
        if name not in symbols:
            known = _listed(symbols)
            raise UsageError(f"there is no dimension {name!r}; the symbolic ones are {known}")
        if size < 0:
            raise UsageError(f"dimension {name!r} cannot be {size}")
    sizes = {name: int(size) for name, size in dims.items()}
    for spec in inputs:
        if spec.name in shapes:
            _bind(spec, [int(size) for size in shapes[spec.name]], sizes)
    return sizes


def substituted(specs: Sequence[TensorSpec], sizes: Mapping[str, int | str]) -> list[TensorSpec]:
    return [
        replace(spec, shape=tuple(sizes.get(d, d) if isinstance(d, str) else d for d in spec.shape))
        for spec in specs
    ]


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


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names)) or "none"
