"""Between a function's nested arguments and results, and a signature's named tensors."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax

from occ.errors import OccError, UsageError

# No platform has this name, so JAX uses its portable lowerings and calls no library.
_NO_PLATFORM = "occ"


@dataclass(frozen=True)
class Call:
    """A function, and the arguments that it is traced with."""

    function: Callable[..., Any]
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    platform: str = _NO_PLATFORM

    @staticmethod
    def of(source: Any, examples: Any) -> "Call":
        if isinstance(source, jax.export.Exported):
            own = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in source.in_avals]
            args, kwargs = jax.tree.unflatten(source.in_tree, own)
            if examples is not None:
                args, kwargs = _split(examples)
            platform = "cpu" if "cpu" in source.platforms else source.platforms[0]
            return Call(source.call, source.fun_name, args, kwargs, platform)
        if not callable(source):
            kind = type(source).__name__
            raise UsageError(f"cannot compile a {kind}", "a function, or a jax.export.Exported")
        args, kwargs = _split(examples)
        in_order = {name: kwargs[name] for name in _positional_parameters(source) if name in kwargs}
        named = source.func if isinstance(source, partial) else source
        name = getattr(named, "__name__", type(named).__name__)
        return Call(source, name, args, in_order | kwargs)

    @cached_property
    def named(self) -> dict[str, Any]:
        return self._by_name(self.args, self.kwargs)

    @cached_property
    def structure(self) -> Any:
        return jax.tree.structure(list(self.named.values()))

    @cached_property
    def input_names(self) -> list[str]:
        return _unique(
            _dotted(name, path)
            for name, value in self.named.items()
            for path, _ in jax.tree.leaves_with_path(value)
        )

    def examples_with(self, shapes: Mapping[str, Sequence[int | str]]) -> list[Any]:
        """The inputs' types, where a string in `shapes` stands for a symbolic size."""
        leaves = jax.tree.leaves(list(self.named.values()))
        examples = dict(zip(self.input_names, map(self._type_of, self.input_names, leaves)))
        sizes = (size for x in examples.values() for size in x.shape)
        scope = next((size.scope for size in sizes if jax.export.is_symbolic_dim(size)), None)
        scope = scope or jax.export.SymbolicScope()
        for name, shape in shapes.items():
            if name not in examples:
                known = ", ".join(examples)
                raise UsageError(f"{self.name}: no input is named '{name}'; they are {known}")
            if len(shape) != (rank := examples[name].ndim):
                raise UsageError(f"{self.name}: input '{name}' has rank {rank}, not {len(shape)}")
            try:
                parsed = jax.export.symbolic_shape(",".join(map(str, shape)), scope=scope)
            except ValueError as error:
                raise UsageError(f"{self.name}: the shape of '{name}': {error}") from None
            examples[name] = examples[name].update(shape=parsed)
        return list(examples.values())

    def apply(self, *leaves: Any) -> Any:
        values = self.structure.unflatten(leaves)
        count = len(self.args)
        return self.function(*values[:count], **dict(zip(self.kwargs, values[count:])))

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        given = self._by_name(args, kwargs)
        leaves, structure = jax.tree.flatten([given.get(name) for name in self.named])
        if given.keys() != self.named.keys() or structure != self.structure:
            raise OccError(
                f"{self.name}: the arguments are not nested as the examples were, "
                f"which gave the inputs {', '.join(self.input_names)}"
            )
        return list(map(key_bits, leaves))

    @cached_property
    def _parameters(self) -> list[str]:
        return _positional_parameters(self.function)

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = [*self._parameters, *(f"arg{k}" for k in range(len(self._parameters), len(args)))]
        if twice := [name for name in names[: len(args)] if name in kwargs]:
            raise OccError(f"{self.name}: the argument '{twice[0]}' is given twice")
        return dict(zip(names, args)) | dict(kwargs)

    def _type_of(self, name: str, leaf: Any) -> Any:
        try:
            found = jax.typeof(leaf)
        except TypeError:
            raise UsageError(
                f"{self.name}: the example '{name}' is a {type(leaf).__name__}, not an array",
                "bind it with functools.partial",
            ) from None
        return jax.ShapeDtypeStruct(found.shape, found.dtype, weak_type=found.weak_type)


def key_bits(value: Any) -> Any:
    """A typed random key is passed as its integers."""
    is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(
        value.dtype, jax.dtypes.prng_key
    )
    return jax.random.key_data(value) if is_key else value


def output_names(structure: Any) -> list[str]:
    """The entries of a dict go by their keys, and anything else by `output`."""
    tree = structure.unflatten(range(structure.num_leaves))
    prefix = "" if isinstance(tree, Mapping) else "output"
    return _unique(_dotted(prefix, path) for path, _ in jax.tree.leaves_with_path(tree))


def _positional_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _split(examples: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if isinstance(examples, Mapping):
        return (), dict(examples)
    if examples is None or type(examples) in (tuple, list):
        return tuple(examples or ()), {}
    return (examples,), {}


def _dotted(prefix: str, path: tuple[Any, ...]) -> str:
    return ".".join(filter(None, (prefix, jax.tree_util.keystr(path, simple=True, separator="."))))


def _unique(names: Iterable[str]) -> list[str]:
    found: dict[str, None] = {}
    for name in names:
        while name in found or not name:
            name += "_"
        found[name] = None
    return list(found)
