"""Work that a compile hands to another core, which threads cannot do for Python or MLIR."""

import multiprocessing
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Generic, TypeVar

from occ.driver.pipelines.steps import PassFailure

Result = TypeVar("Result")


class Background(Generic[Result]):
    """Runs `work` in a fork, where it sees all as it is now. Only an isolated compile may."""

    def __init__(self, work: Callable[[], Result]) -> None:
        def serve() -> None:
            self._receiver.close()  # or a result that a crash has left unread would block for ever
            try:
                outcome: Result | Exception = work()
            except Exception as error:
                outcome = error
            with suppress(BrokenPipeError):
                sender.send(outcome)

        context = multiprocessing.get_context("fork")
        self._receiver, sender = context.Pipe(duplex=False)
        with sender:
            context.Process(target=serve).start()

    def result(self) -> Result:
        """Waits for it."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    @cached_property
    def _outcome(self) -> Result | Exception:
        try:
            return self._receiver.recv()
        except EOFError:
            return PassFailure("the compiler crashed, or was killed for lack of memory")
