"""The interface that loaded and JIT-compiled models share."""

import json
import operator
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from occ.abi.metadata import GENERATION_VERSION
from occ.errors import OccError, UsageError
from occ.runtime.api import Api, Handle
from occ.runtime.calls import Input
from occ.runtime.context import Context
from occ.runtime.entry import Entry, find_entry

MAX_THREADS = 1024
PICKLE_VERSION = 1


def check_pickle_version(version: int) -> None:
    if version > PICKLE_VERSION:
        raise OccError(f"the model was pickled in format {version}, by a newer occ", "upgrade occ")


class Model:
    """A compiled model, ready to run.

    Threads may share one: each run that finds every context busy makes another, with its own
    memory and its own `threads` workers. The runs of a model with seeded random operators take
    turns instead, because a second context would repeat the numbers of the first.
    """

    def __init__(self, api: Api, threads: int | None) -> None:
        metadata, self.device = api.metadata, api.device
        self.signature, self.target = metadata.signature, metadata.target
        self.metadata = metadata
        self.entries, self.state = dict(metadata.entries), metadata.state
        self._threads = operator.index(threads or 0)
        if not 0 <= self._threads <= MAX_THREADS:
            raise UsageError(f"the number of threads must be from 0 to {MAX_THREADS}: {threads}")
        self._entries = {
            name: Entry(number, signature, metadata.driver)
            for number, (name, signature) in enumerate(self.entries.items())
        }
        self._usual_entry = None if self.state else find_entry(self._entries, None)
        self._api: Api | None = api
        # A lock for each process, since the parent's may be held at a fork.
        self._turns: dict[int, threading.Lock] | None = {} if metadata.is_seeded else None
        # A list's pop and append are atomic, and unlike a lock they cannot be held across a fork.
        self._idle: list[Context] = []
        self._idle.append(self.context())

    @cached_property
    def generation(self) -> dict[str, Any] | None:
        """The tokenizer and the settings of a model that was compiled to generate text."""
        api = self._open_api()
        fields = json.loads(api.generation()) if api.generation else None
        if fields and fields["version"] > GENERATION_VERSION:
            raise OccError("the model's settings for generating need a newer occ", "upgrade occ")
        return fields

    def context(self) -> Context:
        """A new context, with state, memory and threads of its own. It shares the weights."""
        return Context(Handle(self._open_api(), self._threads), self._entries, bool(self.state))

    def run(self, inputs: Mapping[str, Any], entry: str | None = None) -> dict[str, np.ndarray]:
        """The outputs by name, in the model's order. They are the caller's to keep."""
        found = self._usual_entry if entry is None else None
        return (found or self._stateless(entry)).by_name(self._run, inputs)

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes the inputs in order or by name, and returns one array or a tuple of them.

        A model compiled from a Python function nests its arguments and results as that does.
        """
        return (self._usual_entry or self._stateless(None)).as_function(self._run, inputs, named)

    def close(self) -> None:
        """Frees the model's memory and threads, as soon as the runs in progress have ended."""
        self._api, self._idle = None, []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def launch_sites(self) -> list[list[Any]]:
        """Of a model on a GPU: the kernel, the source nodes and the loops of each launch."""
        return json.loads(self._open_api().launch_sites())

    def _open_api(self) -> Api:
        if (api := self._api) is None:
            raise OccError("the model is closed")
        return api

    def _stateless(self, entry: str | None) -> Entry:
        if self.state:
            raise OccError(
                "this model has state, which a context keeps from one run to the next",
                "context = model.context(), then context.run(inputs)",
            )
        return find_entry(self._entries, entry)

    def _run(self, entry: int, arrays: Sequence[Input]) -> list[np.ndarray]:
        if self._turns is None:
            return self._run_in_idle_context(entry, arrays)
        with self._turns.setdefault(os.getpid(), threading.Lock()):
            return self._run_in_idle_context(entry, arrays)

    def _run_in_idle_context(self, entry: int, arrays: Sequence[Input]) -> list[np.ndarray]:
        idle = self._idle
        try:
            context = idle.pop()
        except IndexError:
            context = self.context()
        try:
            return context.run_arrays(entry, arrays)
        finally:
            idle.append(context)
