"""Tells PyTorch's objects from JAX's, without importing either."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

_PACKAGES = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}


def framework_of(source: Any, examples: Any) -> str | None:
    """Either "torch" or "jax", or None for a source that belongs to neither."""
    if own := _owner(source):
        return own
    if not callable(source):
        return None
    for leaf in (getattr(source, "__self__", None), *_leaves(examples)):
        if owner := _owner(leaf):
            return owner
    # NumPy's arrays are what a JAX function takes, and not what a PyTorch one does.
    return "torch" if "torch" in sys.modules and "jax" not in sys.modules else "jax"


def _owner(value: Any) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((_PACKAGES[name] for name in packages if name in _PACKAGES), None)


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, Mapping | list | tuple):
        for child in tree.values() if isinstance(tree, Mapping) else tree:
            yield from _leaves(child)
    else:
        yield tree
