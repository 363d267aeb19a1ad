"""The messages of run-time checks, which mix our own words with a model's names."""

from collections.abc import Sequence

# Several names and their causes must fit in the runtime's MESSAGE_BYTES.
_MAX_BYTES = 1000


def filled(message: str, values: Sequence[object]) -> str:
    """The message with a value in each of its first `{}`s. Any others are text."""
    first, *rest = message.split("{}", len(values))
    return first + "".join(f"{value}{text}" for value, text in zip(values, rest))


def shown(text: str) -> str:
    """As a C string can hold it, and without its middle if it would crowd out the cause."""
    data = text.replace("\0", r"\x00").encode(errors="backslashreplace")
    if len(data) > _MAX_BYTES:
        data = data[: _MAX_BYTES // 2] + b"..." + data[-_MAX_BYTES // 2 :]
    return data.decode(errors="ignore")


def template(place: str | None, message: str, value_count: int = 0) -> str:
    """What `occ_fail` takes: `{}` stands only for a value, and `{{}}` for the braces themselves."""
    parts = [shown(part) for part in message.split("{}", value_count)]
    if place is not None:
        parts[0] = f"{shown(place)}: {parts[0]}"
    return "{}".join(part.replace("{}", "{{}}") for part in parts)
