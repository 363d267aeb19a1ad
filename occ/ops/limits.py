"""The sizes past which a model is refused. docs/onnx.md states them."""

import math
from collections.abc import Sequence

from occ.errors import OccError
from occ.ir.index import Dim

MAX_RANK = 32
MAX_ELEMENTS = 2**40  # in one tensor, counting only the dimensions known at compile time
MAX_STEP = 2**31 - 1  # keeps a product of a stride and a position within 64 bits
MAX_NESTING = 32  # subgraphs and function calls inside one another
MAX_LOOP_NESTING = 8  # a loop's body may be translated twice, which doubles at each level
MAX_NODES = 1_000_000  # once functions are expanded
MAX_DENSE_BYTES = 2**31 - 1  # of a sparse or uniform tensor, once written out


def check_shape(shape: Sequence[Dim]) -> None:
    if len(shape) > MAX_RANK:
        raise OccError(f"a tensor has rank {len(shape)}, and the limit is {MAX_RANK}")
    sizes = [dim for dim in shape if isinstance(dim, int)]
    if any(size < 0 for size in sizes):
        raise OccError(f"the shape {list(shape)} has a negative dimension")
    if math.prod(max(size, 1) for size in sizes) > MAX_ELEMENTS:
        raise OccError(f"the shape {list(shape)} is past the limit of {MAX_ELEMENTS:,} elements")
