"""How the commands print. Results go to stdout; progress and diagnostics go to stderr."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from occ.errors import OccError

if TYPE_CHECKING:
    from occ.abi.metadata import Placement

_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str, keeping: str = "") -> str:
    """A model's names may hold anything, and must not steer the terminal."""
    return _CONTROL_CHARACTER.sub(lambda x: x[0] if x[0] in keeping else ascii(x[0])[1:-1], text)


def show(text: str) -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def error(failure: OccError) -> None:
    logging.getLogger("occ").debug("%s", getattr(failure, "details", ""))
    click.echo(click.style("error: ", fg="red", bold=True) + printable(str(failure)), err=True)


def be_verbose() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("occ").setLevel(logging.DEBUG)


def show_json(value: Any) -> None:
    # JSON has no NaN or infinity, so they become strings.
    strict = json.loads(json.dumps(value, default=str), parse_constant=str)
    click.echo(json.dumps(strict, indent=2))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        text = "  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip()
        click.secho(text, bold=line is lines[0] or None)


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000 or unit == "GB":
            break
        count /= 1000
    return f"{count:.{0 if unit == 'B' else 1}f} {unit}"


def shape(dims: Sequence[int | str]) -> str:
    symbolic = any(isinstance(dim, str) for dim in dims)
    return (" x " if symbolic else "x").join(map(str, dims)) or "scalar"


def placements(
    on_cpu: Iterable[Sequence[str]], devices: Mapping[str, Placement], most: int | None = None
) -> list[str]:
    """What each device runs, and why the CPU runs the rest. A list names `most` nodes at most."""

    def listed(names: Sequence[str]) -> str:
        left = len(names) - len(names[:most])
        return ", ".join(names[:most]) + f" and {left} more" * bool(left)

    nodes: dict[str, list[str]] = {}
    for node, why in on_cpu:
        nodes.setdefault(why, []).append(node)
    lines = [f"on the CPU, since {why}: {listed(names)}" for why, names in nodes.items()]
    for device, each in devices.items():
        one, several = ("launch", "launches") if device == "metal" else ("subgraph", "subgraphs")
        calls = f"{each.calls} {one if each.calls == 1 else several}"
        lines.append(f"{device}, in {calls}: {listed(each.nodes) or 'nothing'}")
        lines += [f"  {line}" for line in placements(each.on_cpu, {}, most)]
    return lines
