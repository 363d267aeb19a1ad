"""The make rule that lists what a compile read."""

import re
from collections.abc import Iterable
from pathlib import Path


def make_rule(output: Path, inputs: Iterable[Path]) -> str:
    """As `cc -MMD -MP` writes it: with an empty rule for each input, in case one is removed."""
    names = list(dict.fromkeys(map(_escaped, inputs)))
    rule = " \\\n  ".join([f"{_escaped(output)}:", *names])
    return "".join([f"{rule}\n", *(f"{name}:\n" for name in names[1:])])


def _escaped(path: Path) -> str:
    return re.sub(r"([ \t#:])", r"\\\1", str(path)).replace("$", "$$")
