"""Runs part of a test in a forked child, for what a process can load or configure only once."""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

_pending = []  # a child inherits the work, which need not be picklable


def in_child(work):
    """What `work()` returns or raises."""
    _pending.append(work)
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # JAX's, of any fork
            ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
        ):
            future = pool.submit(_run_pending)
        return future.result()
    finally:
        _pending.pop()


def _run_pending():
    return _pending[-1]()
