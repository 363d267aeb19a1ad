"""What an MLIR value stands for while it is being read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from occ.ir.index import Shape
from occ.ir.linalg.types import with_kind
from occ.ir.scalar import Scalar, Tensor, bitcast, cast, const, is_op


class Unsupported(Exception):
    """The operation has no form in the graph, and is left to upstream passes."""


@dataclass(frozen=True, eq=False)
class View:
    """A tensor whose elements cost nothing to work out. It gets a node only if it must."""

    dtype: np.dtype
    shape: Shape
    element: Callable[[Shape], Scalar] | None = None  # None if the contents are undefined

    def __getitem__(self, indices: Shape) -> Scalar:
        return self.element(indices) if self.element else const(0, self.dtype)


Array: TypeAlias = Tensor | View


@dataclass(eq=False)
class Buffer:
    """A whole memref, in straight-line code: each write gives it new contents."""

    contents: Array
    depth: int  # of the graph in which it was made


Item: TypeAlias = Scalar | Array | Buffer


def retype(x: Scalar, dtype: np.dtype) -> Scalar:
    """The same bits as the signed or unsigned `dtype`. MLIR's integers are neither."""
    if x.dtype == dtype:
        return x
    if is_op(x, "bitcast"):
        return bitcast(x.args[0], dtype)
    if is_op(x, "cast") and x.args[0].dtype.kind != "f":
        return cast(x.args[0], dtype)
    return cast(x, dtype)


def as_kind(x: Scalar, kind: str) -> Scalar:
    return retype(x, with_kind(x.dtype, kind))
