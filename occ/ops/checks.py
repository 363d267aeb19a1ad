"""Checks of the operands' ranks and sizes, which schemas leave out."""

from collections.abc import Sequence

from occ.errors import OccError
from occ.ir.index import Dim
from occ.ir.scalar import Tensor, cast, equal
from occ.ir.semantics import I64, U64
from occ.ops.builder import Builder
from occ.ops.limits import MAX_STEP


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


def check_range(build: Builder, values: Tensor, end: Dim, message: str, *shown: Dim) -> None:
    """Checks that integers lie in [0, end). `message` shows a bad one, then `shown` or `end`."""
    worst = build.reduce((), values.shape, "max", lambda _, k: cast(cast(values[k], I64), U64))[()]
    build.check((worst < end) | equal(values.size, 0), message, worst, *(shown or (end,)))


def check_lengths(build: Builder, lengths: Tensor, batch: Dim, steps: Dim, what: str) -> None:
    require_shape(build, lengths, (batch,), what)
    message = "a sequence's length is {}, but there are {} steps"
    check_range(build, lengths, steps + 1, message, steps)


def checked_steps(values: Sequence[Dim], count: int, least: int, what: str) -> tuple[int, ...]:
    """Strides, dilations or pads: `count` numbers, which are all `least` if none is given."""
    steps = tuple(x for x in values or (least,) * count if isinstance(x, int))
    if len(steps) < len(values):
        raise OccError(f"{what} must be known at compile time")
    if len(steps) != count or min(steps, default=least) < least:
        raise OccError(f"{what} must be {count} numbers of at least {least}, not {list(steps)}")
    if max(steps, default=least) > MAX_STEP:
        raise OccError(f"{what} is {list(steps)}, past the limit of {MAX_STEP}")
    return steps
