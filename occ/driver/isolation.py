"""Runs work in a child process, so that an abort inside MLIR or LLVM can still be reported."""

import errno
import gc
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from occ.driver.progress import Began, Listener
from occ.driver.steps import PassFailure
from occ.errors import OccError, UsageError

Result = TypeVar("Result")
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Breakdown(OccError):
    """A pass failed, or the compiler crashed. `details` is Python's traceback, if there is one."""

    details = ""


class DiskFull(OccError):
    pass


def run_isolated(work: Callable[[Listener], Result], listener: Listener, subject: str) -> Result:
    """`work(listener)`, forked. Whatever goes wrong there is an OccError here."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(work, sender))
    child.start()
    sender.close()
    place = Began("import")
    try:
        while (message := receiver.recv())[0] == "event":
            place = message[1] if isinstance(message[1], Began) else place
            listener(message[1])
    except EOFError:
        child.join()
        message = ("breakdown", _describe_exit(child.exitcode or 0), "")
    finally:
        with suppress(OSError):
            os.killpg(child.pid or 0, signal.SIGKILL)  # with any linker that it has started
        child.kill()
        child.join()
        receiver.close()
    match message:
        case ("refusal", kind, text, hint):
            raise kind(text, hint)
        case ("breakdown", cause, details):
            step = f", at {place.step}" if place.step else ""
            error = Breakdown(f"{subject}: in stage '{place.stage}'{step}: {cause}")
            error.details = details
            raise error
    return message[1]


def _serve(work: Callable[[Listener], Any], sender: Connection) -> None:
    os.setpgid(0, 0)
    gc.set_threshold(100_000)  # passes make many small objects, and hardly any cycles
    threading.Thread(target=_die_with_parent, daemon=True).start()
    try:
        sender.send(("result", work(lambda event: sender.send(("event", event)))))
    except PassFailure as error:
        sender.send(("breakdown", error.message, ""))
    except OccError as error:
        kind = UsageError if isinstance(error, UsageError) else OccError
        sender.send(("refusal", kind, error.message, error.hint))
    except MemoryError:
        sender.send(("breakdown", "out of memory", traceback.format_exc()))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _DISK_FULL:
            sender.send(("refusal", DiskFull, error.strerror, None))
        else:
            cause = f"internal error: {type(error).__name__}: {error}"
            sender.send(("breakdown", cause, traceback.format_exc()))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.killpg(0, signal.SIGKILL)


def _describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "the compiler was killed, probably for lack of memory"
    how = signal.Signals(-status).name if status < 0 else f"exit status {status}"
    return f"the compiler crashed ({how})"
