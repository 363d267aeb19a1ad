"""Checks of the operands' ranks and sizes, which schemas leave out."""

from collections.abc import Sequence

from occ.errors import OccError
from occ.ir.index import Dim
from occ.ir.scalar import Tensor, cast, equal
from occ.ir.semantics import I64
from occ.ops.builder import Builder


def require_rank(x: Tensor, least: int, what: str = "the input") -> None:
    if x.rank < least:
        raise OccError(f"{what} must have at least rank {least}, not {x.rank}")


def require_shape(build: Builder, x: Tensor, shape: Sequence[Dim | None], what: str) -> None:
    """None stands for any size."""
    if x.rank != len(shape):
        raise OccError(f"{what} must have rank {len(shape)}, not {x.rank}")
    for axis, (have, want) in enumerate(zip(x.shape, shape)):
        if want is not None:
            build.check(equal(have, want), f"axis {axis} of {what} is {{}}, not {{}}", have, want)


def equal_share(build: Builder, count: Dim, parts: Dim, what: str) -> Dim:
    """`count // parts`, checked to leave nothing over."""
    if isinstance(parts, int) and parts < 1:
        raise OccError(f"the {what} cannot make {parts} groups")
    build.check(equal(count % parts, 0), f"{{}} {what} do not make {{}} groups", count, parts)
    return count // parts


def check_lengths(build: Builder, lengths: Tensor, batch: Dim, steps: Dim) -> None:
    require_shape(build, lengths, (batch,), "sequence_lens")
    for side in ("min", "max"):
        extreme = build.reduce((), (batch,), side, lambda _, k: cast(lengths[k], I64))[()]
        fits = equal(batch, 0) | ((extreme >= 0) & (extreme <= steps))
        build.check(fits, "a sequence's length is {}, but there are {} steps", extreme, steps)
