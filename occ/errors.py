"""The failures that users see as a message rather than a traceback."""


class OccError(Exception):
    """A bad model, input or output. The message names the place and the cause."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.hint = message, hint

    def __str__(self) -> str:
        return f"{self.message}\n  try: {self.hint}" if self.hint else self.message


class UsageError(OccError):
    """A bad option: the command exits with status 2."""
