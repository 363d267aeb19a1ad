"""Stopping on Ctrl-C, SIGTERM and SIGHUP.

The command's handler tidies up and exits, and never raises. An exception from a handler can land
anywhere, and an extension module that is half imported when it does will crash.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_cleanups: list[Callable[[], object]] = []


def exit_on_signals() -> None:
    """A signal that is ignored, as under `nohup`, stays so."""
    for number in STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _exit)


def reset_in_child() -> None:
    """For a process that was forked while signals were `held`. Its parent does the tidying."""
    _cleanups.clear()
    for number in STOPPING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPPING)


def clean_up_with(stack: ExitStack, cleanup: Callable[[], object]) -> None:
    """Calls `cleanup` when the stack unwinds, or before then if the command is stopped."""

    def unwind() -> None:
        with held():
            _cleanups.remove(cleanup)
            cleanup()

    _cleanups.append(cleanup)
    stack.callback(unwind)


@contextmanager
def held() -> Iterator[None]:
    """Puts signals off until the block ends."""
    arrived: list[int] = []
    # A mask is one thread's alone, and Python runs its handlers whichever thread is signalled.
    handled = [number for number in STOPPING if callable(signal.getsignal(number))]
    try:
        with _handling(dict.fromkeys(handled, lambda number, _: arrived.append(number))):
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPPING)
            try:
                yield
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    finally:
        for number in arrived:
            signal.raise_signal(number)


@contextmanager
def stopping_at_once() -> Iterator[None]:
    """For a long native call with nothing to tidy, which a handler in Python would wait for."""
    handled = [number for number in STOPPING if signal.getsignal(number) is _exit]
    with _handling(dict.fromkeys(handled, signal.SIG_DFL)):
        yield


@contextmanager
def _handling(handlers: Mapping[signal.Signals, Any]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield


def _exit(number: int, _: FrameType | None) -> None:
    with held():
        for cleanup in reversed(_cleanups):
            with suppress(Exception):
                cleanup()
        os._exit(128 + number)
