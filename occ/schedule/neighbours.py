"""The schedules near one that has been chosen, for a search to try."""

from collections.abc import Iterator
from typing import Any

from occ.ir.graph import Schedule

# Likeliest to matter first. Those that decide how operands are laid out are not here.
_FIELDS = (
    *("block_tiles", "tile", "groups", "panels_first", "prefetch", "slice", "slices_outside"),
    *("rows", "unroll", "min_blocks", "decode_panels", "tail_loop", "lookahead", "tail_vectors"),
    *("split", "unroll_taps", "vectors", "span", "accumulators", "prefetch_reads"),
    *("prefetch_writes", "together"),
)
_INSTEAD_OF_0 = {"groups": (1, 4), "slice": (128, 3), "span": (4096,), "lookahead": (1024,)}


def neighbours(schedule: Schedule) -> Iterator[tuple[int, str, Any]]:
    """Each field with another value, after a rank: the lower, the sooner it is worth trying."""
    for rank, name in enumerate(_FIELDS):
        if name in schedule:
            for choice, value in enumerate(_others(name, schedule[name])):
                yield rank + choice // 2 * len(_FIELDS), name, value


def _others(name: str, value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [not value]
    if name == "split":
        return [x for x in ("outer", "rows", "channels") if x != value]
    if name == "tile":
        rows, width = value
        shapes = (rows - 1, width), (rows + 1, width), (rows - 2, width), (rows * 2, width // 2)
        return [*shapes, (rows // 2, width * 2)]
    if not value:
        return list(_INSTEAD_OF_0[name])
    return [value * 2, value // 2, *[0] * (name in _INSTEAD_OF_0), value * 4]
