"""What an operation is called in the tables, and where in the user's source it came from."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from occ.frontends.stablehlo.registry import LOWERINGS, PAYLOADS
from occ.ir.mlir import Operation

_PREFIX = re.compile(r"^(stablehlo|chlo|mhlo)\.")
_POSITION = re.compile(r'"([^"]+)":(\d+):(\d+)')
_IN_MEMORY = "-"  # the name of the file that was parsed


def name_of(op: Operation) -> str:
    """A custom call or a composite that stands for a known operation has that one's name."""
    name = _PREFIX.sub("", op.name)
    if name == "custom_call":
        target = op.attributes["call_target_name"].value
        known = _PREFIX.sub("", target)
        return known if known != target and is_known(known) else f"@{target}"
    if name == "composite" and (whole := op.attributes["name"].value).startswith("chlo."):
        return known if is_known(known := _PREFIX.sub("", whole)) else name
    return name


def is_known(name: str) -> bool:
    return name in LOWERINGS or name in PAYLOADS


def shown_name(op: Operation) -> str:
    name = name_of(op)
    return f"{op.name} {name}" if name.startswith("@") else op.name


def place_of(stack: Sequence[Operation], origin: str) -> str:
    """The innermost line that is known, of an operation and the calls that led to it."""
    for file, line, column in filter(None, map(_position, reversed(stack))):
        if file == _IN_MEMORY:
            return f"{origin}:{line}:{column}"
        return f"{origin}: {file}:{line}"
    return origin


def source_name(stack: Sequence[Operation]) -> str:
    """What dumps and profiles call the operation."""
    name = name_of(stack[-1])
    for file, line, _ in filter(None, map(_position, reversed(stack))):
        where = f"line {line}" if file == _IN_MEMORY else f"{PurePath(file).name}:{line}"
        return f"{name} at {where}"
    return name


def _position(op: Operation) -> tuple[str, ...] | None:
    found = _POSITION.search(str(op.location))
    return found.groups() if found else None
