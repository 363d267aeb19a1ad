"""Runs work in a child process, so that an abort inside MLIR or LLVM can still be reported."""

import errno
import gc
import multiprocessing
import os
import signal
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar

from occ.driver import signals
from occ.driver.pipelines.steps import PassFailure
from occ.driver.progress import Began, Listener
from occ.driver.staging import temporary_folder
from occ.errors import OccError, UsageError

Result = TypeVar("Result")
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Breakdown(OccError):
    """A pass failed, or the compiler crashed. `details` is Python's traceback, if there is one."""

    details = ""


class DiskFull(OccError):
    pass


def run_isolated(
    work: Callable[[Listener], Result],
    listener: Listener,
    subject: str,
    scratch: Path | None = None,
) -> Result:
    """`work(listener)`, forked. Whatever goes wrong there is an OccError here.

    Its temporary files go in `scratch`, if given. None outlasts it, however it ends.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    place = Began("import")
    with receiver, ExitStack() as stack:
        temporary = stack.enter_context(temporary_folder(scratch))
        child = context.Process(target=_serve, args=(work, sender, temporary))
        with sender, signals.held():
            child.start()
            signals.clean_up_with(stack, lambda: _kill(child))
        try:
            while (message := receiver.recv())[0] == "event":
                place = message[1] if isinstance(message[1], Began) else place
                listener(message[1])
            if message[0] == "breakdown":
                child.kill()
                _hear_out(receiver, listener)
        except EOFError:
            child.join()
            if -(status := child.exitcode or 0) in signals.STOPPING:
                raise OccError(f"{subject}: stopped by {signal.Signals(-status).name}") from None
            message = ("breakdown", _describe_exit(status), "")
    match message:
        case ("refusal", kind, text, hint):
            raise kind(text, hint)
        case ("breakdown", cause, details):
            step = f", at {place.step}" if place.step else ""
            error = Breakdown(f"{subject}: in stage '{place.stage}'{step}: {cause}")
            error.details = details
            raise error
    return message[1]


def _hear_out(receiver: Connection, listener: Listener) -> None:
    """Waits for a dump that is still being written, which is the best one to reproduce from."""
    with suppress(EOFError):
        while True:
            listener(receiver.recv()[1])


def _kill(child: BaseProcess) -> None:
    child.kill()
    with suppress(OSError):
        os.killpg(child.pid or 0, signal.SIGKILL)  # any linker that it has started
    child.join()


def _serve(work: Callable[[Listener], Any], sender: Connection, temporary: Path) -> None:
    os.setpgid(0, 0)
    signals.reset_in_child()
    tempfile.tempdir = os.environ["TMPDIR"] = str(temporary)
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
