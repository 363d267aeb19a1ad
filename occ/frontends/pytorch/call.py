"""An operation, as the function that lowers it sees it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from occ.abi.element_types import ElementType, native_type
from occ.errors import OccError
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Const, Scalar, Tensor, cast
from occ.ops.axes import normal_axis
from occ.ops.builder import Builder
from occ.ops.checks import checked_steps
from occ.ops.windows import Window

TRAINING_HINT = "call .eval() on the module first"


@dataclass(frozen=True)
class Call:
    name: str  # such as "add.Tensor"
    build: Builder
    operand_types: Sequence[ElementType | None]  # of those that are tensors
    types: Sequence[ElementType | None]  # of the results, likewise
    wanted: Sequence[bool]  # whether each result is used
    rank: int  # of the first result
    length: int | None  # of a result that is a list, if that is unpacked
    is_complex: bool = False  # whether the first result is. Its type is then that of its parts.

    @property
    def dtype(self) -> np.dtype:
        """The graph type that holds the first result."""
        assert self.types[0]
        return self.types[0].held

    def tensor(self, x: Any, dtype: np.dtype | None = None) -> Tensor:
        """A tensor or a number as a tensor of `dtype`, by default the result's."""
        wanted = self.dtype if dtype is None else dtype
        if not isinstance(x, Tensor):
            return self.build.full((), cast(x, wanted), wanted)
        return self.build.typed(x, native_type(wanted)).tensor


def axis_of(x: Tensor, dim: int) -> int:
    """PyTorch lets a tensor of rank 0 pass for one of rank 1."""
    return normal_axis(dim, max(x.rank, 1))


def axes_of(x: Tensor, dims: int | Sequence[int] | None) -> list[int]:
    """No dimensions stand for all of them."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    axes = sorted({axis_of(x, dim) for dim in listed})
    return axes if x.rank else []


def fixed(value: Any, what: str) -> Any:
    """An operand that a lowering needs as a Python number."""
    if isinstance(value, Const):
        return value.value.item()
    if isinstance(value, Scalar) or not isinstance(value, int | float):
        raise OccError(f"{what} must be known at compile time")
    return value


def per_axis(values: Any, rank: int) -> list[Any]:
    """One number stands for the same along every axis."""
    listed = values if isinstance(values, list) else [values]
    return listed * rank if len(listed) == 1 else listed


def steps_of(values: Any, rank: int, least: int, name: str) -> tuple[int, ...]:
    return checked_steps(per_axis(values, rank), rank, least, name)


def window_of(
    build: Builder,
    spatial: Shape,
    kernel: Sequence[Dim],
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool = False,
) -> Window:
    rank, padding = len(spatial), 0 if padding == "valid" else padding
    return Window.over(
        build,
        spatial,
        tuple(kernel),
        strides=steps_of(stride, rank, 1, "stride"),
        dilations=steps_of(dilation, rank, 1, "dilation"),
        pads="same_upper" if padding == "same" else steps_of(padding, rank, 0, "padding") * 2,
        ceil_mode=ceil_mode,
    )
