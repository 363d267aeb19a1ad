"""The interface that loaded and JIT-compiled models share."""

import operator
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from occ.abi.element_types import numpy_dtype
from occ.abi.metadata import Metadata
from occ.abi.trees import Trees
from occ.errors import OccError, UsageError
from occ.runtime.context import Api, Context
from occ.runtime.tensors import as_array, is_tensor

MAX_THREADS = 1024


class Model:
    """A compiled model, ready to run.

    Threads may share one: each run that finds every context busy makes another, with its own
    memory and its own `threads` workers. The runs of a model with seeded random operators take
    turns instead, because a second context would repeat the numbers of the first.
    """

    _trees: Trees | None = None

    def __init__(self, api: Api, metadata: Metadata, threads: int | None) -> None:
        self.signature, self.target = metadata.signature, metadata.target
        self._threads = operator.index(threads or 0)
        if not 0 <= self._threads <= MAX_THREADS:
            raise UsageError(f"the number of threads must be from 0 to {MAX_THREADS}: {threads}")
        self._input_names = [spec.name for spec in self.signature.inputs]
        self._output_names = [spec.name for spec in self.signature.outputs]
        self._dtypes = [numpy_dtype(spec.dtype) for spec in self.signature.inputs]
        self._api: Api | None = api
        # A lock for each process, since the parent's may be held at a fork.
        self._turns: dict[int, threading.Lock] | None = {} if metadata.is_seeded else None
        # A list's pop and append are atomic, and unlike a lock they cannot be held across a fork.
        self._idle = [Context(api, self.signature, self._threads)]

    def run(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The outputs by name, in the model's order. They are the caller's to keep."""
        return dict(zip(self._output_names, self._run(self._in_order(inputs))))

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes the inputs in order or by name, and returns one array or a tuple of them.

        A model compiled from a Python function nests its arguments and results as that does.
        """
        names, trees = self._input_names, self._trees
        is_flat = not named and len(inputs) == len(names)
        if trees:
            is_flat = is_flat and all(map(is_tensor, inputs))
            return trees.unflatten(self._run(inputs if is_flat else trees.flatten(inputs, named)))
        if is_flat:
            results = self._run(inputs)
        elif len(inputs) + len(named) == len(names):
            results = self._run(self._in_order(dict(zip(names, inputs)) | named))
        else:
            raise OccError(
                f"the model takes {len(names)} input(s) "
                f"({_listed(names)}), but was given {len(inputs) + len(named)}"
            )
        return results[0] if len(results) == 1 else tuple(results)

    def close(self) -> None:
        """Frees the model's memory and threads, as soon as the runs in progress have ended."""
        self._api, self._idle = None, []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        try:
            values = [inputs[name] for name in self._input_names]
        except (KeyError, TypeError, IndexError):
            raise self._wrong_names(inputs) from None
        if len(inputs) != len(values):
            raise self._wrong_names(inputs)
        return values

    def _run(self, values: Iterable[Any]) -> list[np.ndarray]:
        arrays = list(map(_dense, values, self._dtypes, self._input_names))
        if self._turns is None:
            return self._run_in_idle_context(arrays)
        with self._turns.setdefault(os.getpid(), threading.Lock()):
            return self._run_in_idle_context(arrays)

    def _run_in_idle_context(self, arrays: list[np.ndarray]) -> list[np.ndarray]:
        idle, api = self._idle, self._api
        if api is None:
            raise OccError("the model is closed")
        try:
            context = idle.pop()
        except IndexError:
            context = Context(api, self.signature, self._threads)
        try:
            return context.run(arrays)
        finally:
            idle.append(context)

    def _wrong_names(self, inputs: object) -> OccError:
        expected = f"the model's inputs are {_listed(self._input_names)}"
        if not isinstance(inputs, Mapping):
            return OccError(f"run takes a dict, not {type(inputs).__name__}: {expected}")
        missing = [name for name in self._input_names if name not in inputs]
        unknown = [name for name in inputs if name not in self._input_names]
        faults = [
            f"{kind} input {_listed(names)}"
            for kind, names in (("missing", missing), ("unknown", unknown))
            if names
        ]
        return OccError(f"{' and '.join(faults)}: {expected}")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"


def _dense(value: Any, dtype: np.dtype, name: str) -> np.ndarray:
    if type(value) is np.ndarray and value.dtype == dtype and value.flags.carray:
        return value
    try:
        array = as_array(value)
        # Python's own numbers have no width to get wrong, though a float is still no integer.
        if type(value) in (list, tuple, int, float) and (
            array.dtype.kind in "iub" or (array.dtype.kind == "f" and dtype.kind not in "iub")
        ):
            array = np.asarray(value, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise OccError(f"input '{name}' is not an array of {dtype}: {error}") from None
    if array.dtype != dtype and array.dtype.newbyteorder() != dtype:
        raise OccError(
            f"input '{name}' is {array.dtype}, but the model needs {dtype}", f".astype('{dtype}')"
        )
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED"))
