"""The make rule that lists what a compile read."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from occ.errors import UsageError

# Some characters have no escape that make accepts, but are plain when a function returns them.
_ANYWHERE = {" ": r"\ ", "#": r"\#", ":": r"\:", ";": r"\$(strip ;)", "\t": "$(if ,,\\\t)"}
_IN_TARGET = _ANYWHERE | {"%": r"\%"}
_IN_PREREQUISITE = _ANYWHERE | {"|": r"\|"}
# make would read these as a home folder, or as part of the syntax that follows.
_AT_AN_END = r"^~|[ \t&\\]$"


def make_rule(output: Path, inputs: Iterable[Path]) -> str:
    """As `cc -MMD -MP` writes it: with an empty rule for each input, in case one is removed."""
    names = list(dict.fromkeys(map(str, inputs)))
    prerequisites = (_escaped(name, _IN_PREREQUISITE) for name in names)
    rule = " \\\n  ".join([f"{_escaped(str(output), _IN_TARGET)}:", *prerequisites])
    return "".join([f"{rule}\n", *(f"{_escaped(name, _IN_TARGET)}:\n" for name in names[1:])])


def _escaped(name: str, escapes: dict[str, str]) -> str:
    if re.search(r"[\n\r\v\f]", name):
        raise UsageError(f"--depfile: make cannot name {name!r}, which has a line break")
    # make takes every name as a wildcard, and keeps it as it is only if nothing matches.
    if re.search(_AT_AN_END, name) or set(glob.glob(name)) - {name}:
        name = re.sub(rf"{_AT_AN_END}|[*?[\\]", r"[\g<0>]", name).replace("\\", "\\\\")
    special = rf"(\\*)([{''.join(escapes)}])"
    name = re.sub(special, lambda found: 2 * found[1] + escapes[found[2]], name.replace("$", "$$"))
    return name.replace("=", "$(strip =)")
