"""Shows a compile's stages on stderr as they finish, with a spinner if it is a terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from occ.cli import console
from occ.driver import signals
from occ.driver.progress import Began, Event, Finished, Listener, ignore

_SHOW_CURSOR = b"\x1b[?25h"


@contextmanager
def showing_progress(quiet: bool, verbose: bool) -> Iterator[Listener]:
    def line(event: Event) -> str | None:
        if not isinstance(event, Finished) or (event.step and not verbose):
            return None
        label = f"  {event.step}" if event.step else event.stage
        return f"  {label:{40 if verbose else 8}} {event.seconds:6.2f} s"

    def plain(event: Event) -> None:
        if text := line(event):
            console.note(text)

    if quiet or verbose or not sys.stderr.isatty():
        yield ignore if quiet else plain
        return

    from rich.console import Console
    from rich.text import Text

    status = Console(stderr=True, highlight=False).status("")

    def animated(event: Event) -> None:
        if isinstance(event, Began):
            # Not before now: the spinner is a thread, which must not exist when the compile forks.
            status.start()
            status.update(Text.assemble(f"{event.stage:8} ", (event.step or "", "dim")))
        elif text := line(event):
            status.console.print(Text(text))

    with ExitStack() as stack:
        # A signal may find the spinner half drawn, so it only restores the cursor.
        signals.clean_up_with(stack, lambda: os.write(sys.stderr.fileno(), _SHOW_CURSOR))
        stack.callback(status.stop)
        yield animated
