"""Context: the state, memory and threads with which a model runs."""

import ctypes
import operator
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from occ.errors import OccError
from occ.runtime.api import Handle
from occ.runtime.calls import Calls, Input
from occ.runtime.entry import Entry, find_entry

_INT64 = range(-(2**63), 2**63)
# `timing` in c/gpu_model.c
_LAUNCH_FIELDS = "site operations bytes nanoseconds threads workgroup_bytes registers"
_LAUNCH_FIELDS += " resident_threads most_resident_threads"
_LAUNCH = np.dtype([(name, np.int64) for name in _LAUNCH_FIELDS.split()])


class Context:
    """What `Model.context` returns. Threads that share one take turns."""

    def __init__(self, handle: Handle, entries: Mapping[str, Entry], has_state: bool) -> None:
        self._handle: Handle | None = handle
        self._entries, self._has_state, self._lock = entries, has_state, threading.Lock()
        self._calls = [Calls(handle, x.number, x.signature, has_state) for x in entries.values()]

    def run(self, inputs: Mapping[str, Any], entry: str | None = None) -> dict[str, np.ndarray]:
        """As `Model.run`. A run that fails leaves the state as it was, or says that it has not."""
        return find_entry(self._entries, entry).by_name(self._run_in_turn, inputs)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """As calling the model."""
        return find_entry(self._entries, None).as_function(self._run_in_turn, inputs, named)

    def reset(self) -> None:
        """Makes the state as it was when the context was made."""
        with self._turn() as handle:
            if self._has_state:
                handle.api.reset(handle.address)

    def rewind(self, length: int) -> None:
        """Shortens state that only grows, such as a cache of keys and values."""
        if not self._has_state:
            raise OccError("cannot rewind: this model has no state")
        if operator.index(length) not in _INT64:
            raise OccError(f"cannot rewind to a length of {length}")
        with self._turn() as handle:
            handle.check(handle.api.rewind(handle.address, operator.index(length)))

    def timed_launches(self) -> np.ndarray:
        """Of the last run on a GPU. From the first call on, each launch runs alone and is timed."""
        rows = ctypes.c_void_p()
        with self._turn() as handle:
            count = handle.api.time_launches(handle.address, ctypes.byref(rows))
            return np.frombuffer(ctypes.string_at(rows, count * _LAUNCH.itemsize), _LAUNCH)

    def close(self) -> None:
        """Frees the context's memory and threads."""
        with self._lock:
            self._handle, self._calls = None, []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run_arrays(self, entry: int, arrays: Sequence[Input]) -> list[np.ndarray]:
        """For a caller that has the context to itself, and dense arrays of the right types."""
        return self._calls[entry].run(arrays)

    def _run_in_turn(self, entry: int, arrays: Sequence[Input]) -> list[np.ndarray]:
        with self._turn():
            return self.run_arrays(entry, arrays)

    @contextmanager
    def _turn(self) -> Iterator[Handle]:
        with self._lock:
            if self._handle is None:
                raise OccError("the context is closed")
            yield self._handle
