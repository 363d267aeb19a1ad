"""The failures that users see as a message rather than a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

# What operands that an operator's definition does not allow lead to, where no check came first.
MISFITS = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError)


class OccError(Exception):
    """A bad model, input or output. The message names the place and the cause."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.hint = message, hint

    def __str__(self) -> str:
        return f"{self.message}\n  try: {self.hint}" if self.hint else self.message


class UsageError(OccError):
    """A bad option: the command exits with status 2."""


def cause_of(error: Exception) -> str:
    """A library's message as one line, without the advice that follows its first paragraph."""
    return " ".join(str(error).strip().split("\n\n")[0].split())


@contextmanager
def blame(place: str) -> Iterator[None]:
    """Puts `place` before the message of an error."""
    try:
        yield
    except OccError as error:
        raise type(error)(f"{place}: {error.message}", error.hint) from error.__cause__
    except MISFITS as error:
        raise OccError(f"{place}: cannot be translated: {error!r}") from error
