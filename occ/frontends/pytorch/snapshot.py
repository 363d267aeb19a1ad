"""Remembers what Python objects hold, so that whatever a trace does to them can be undone."""

import functools
import sys
import types
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch

_ATOMS = (type(None), bool, int, float, str, bytes, type, types.ModuleType)
_HOLDERS = (types.SimpleNamespace, torch.nn.Module, torch.Tensor)
_NOT_THE_USERS = {*sys.stdlib_module_names, "torch", "sympy", "occ"}


class Snapshot:
    """Covers all that `root` leads to through containers, attributes, closures and globals.

    A trace computes on fake tensors, and never writes a real one's elements. Those are copied only
    if `with_tensors`.
    """

    def __init__(self, root: Any, with_tensors: bool = False) -> None:
        self._held: list[tuple[Any, list]] = []
        self._arrays: list[tuple[Any, Any]] = []
        seen, pending = dict[int, Any](), [root]
        while pending:
            if isinstance(x := pending.pop(), _ATOMS) or id(x) in seen:
                continue
            seen[id(x)] = x
            if isinstance(x, np.ndarray) and x.flags.writeable:
                self._arrays.append((x, x.copy()))
            elif with_tensors and torch.is_tensor(x):
                self._arrays.append((x, x.detach().clone()))
            if (contents := _contents(x)) is not None:
                self._held.append((x, contents))
            pending += (*(contents or ()), *_fixed_parts(x))

    def has_changed(self) -> bool:
        return any(_differs(*pair) for pair in self._held) or not all(
            same_data(*pair) for pair in self._arrays
        )

    def restore(self) -> None:
        for x, contents in self._held:
            if _differs(x, contents):
                _refill(x, contents)
        for x, copy in self._arrays:
            if not torch.is_tensor(x) and not same_data(x, copy):
                x[...] = copy


def same_data(a: Any, b: Any) -> bool:
    """Of two tensors or arrays. A NaN is the same as itself."""
    if not torch.is_tensor(a):
        return a.shape == b.shape and a.tobytes() == b.tobytes()
    return (a.shape, a.dtype) == (b.shape, b.dtype) and bool(((a == b) | (a != a) & (b != b)).all())


class _Slot:
    """One attribute that no dict holds."""

    def __init__(self, owner: Any, name: str) -> None:
        self.owner, self.name = owner, name


def _contents(x: Any) -> list | None:
    """What can be replaced in `x`."""
    if isinstance(x, dict):
        return [part for pair in _dict_type(x).items(x) for part in pair]
    if isinstance(x, list | set | deque | bytearray):
        return list(x)
    if isinstance(x, _Slot):
        with suppress(AttributeError, ValueError):  # it is empty
            return [object.__getattribute__(x.owner, x.name)]
        return []
    return None


def _fixed_parts(x: Any) -> Iterator[Any]:
    kind = type(x)
    if isinstance(x, tuple | frozenset):
        yield from x
    elif kind is types.MethodType:
        yield from (x.__self__, x.__func__)
    elif kind is functools.partial:
        yield from (x.func, x.args, x.keywords)
    elif kind is types.FunctionType:
        yield from (_Slot(cell, "cell_contents") for cell in x.__closure__ or ())
        if _is_users(x.__module__):
            yield from (x.__defaults__, *map(x.__globals__.get, x.__code__.co_names))
    # Other objects of the libraries, such as a logger or a queue, may be in another thread's use.
    if isinstance(x, _HOLDERS) or _is_users(kind.__module__):
        yield getattr(x, "__dict__", None)
        for base in filter(lambda base: "__slots__" in vars(base), kind.__mro__):
            slots = (v for v in vars(base).values() if isinstance(v, types.MemberDescriptorType))
            yield from (_Slot(x, slot.__name__) for slot in slots)


def _is_users(module: str | None) -> bool:
    return str(module).partition(".")[0] not in _NOT_THE_USERS


def _differs(x: Any, contents: list) -> bool:
    return list(map(id, _contents(x) or ())) != list(map(id, contents))


def _dict_type(x: dict) -> Any:
    """A subclass's own methods may refuse, or do more."""
    return OrderedDict if isinstance(x, OrderedDict) else dict


def _refill(x: Any, contents: list) -> None:
    if isinstance(x, dict):
        _dict_type(x).clear(x)
        for key, value in zip(contents[::2], contents[1::2]):
            _dict_type(x).__setitem__(x, key, value)
    elif not isinstance(x, _Slot):
        x.clear()
        (x.update if isinstance(x, set) else x.extend)(contents)
    elif contents:
        object.__setattr__(x.owner, x.name, contents[0])
    else:
        object.__delattr__(x.owner, x.name)
