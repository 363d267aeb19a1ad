"""Which of a graph's arguments can see its writes to the others."""

from collections.abc import Collection, Sequence
from typing import Any

import torch

from occ.errors import OccError
from occ.frontends.pytorch.operations import memory_order
from occ.frontends.pytorch.private import storage_id
from occ.torch_backend.runner import ORIGIN


def sharing_of(arguments: Sequence[Any], written: Collection[int]) -> tuple:
    """Each pair of a written argument and another in the same memory, and where both start."""
    if not written:
        return ()
    memory = {k: x.untyped_storage() for k, x in enumerate(arguments) if torch.is_tensor(x)}
    spans = sorted((m.data_ptr(), m.data_ptr() + m.nbytes(), k) for k, m in memory.items())
    pairs, earlier = [], list[tuple[int, int]]()
    for start, end, k in spans:
        earlier = [(other_end, other) for other_end, other in earlier if other_end > start]
        pairs += [(other, k) for _, other in earlier if k in written or other in written]
        earlier.append((end, k))
    if any(storage_id(arguments[a]) != storage_id(arguments[b]) for a, b in pairs):
        raise OccError(
            f"{ORIGIN}: it writes memory that two arguments reach through different storages",
            "pass views of one tensor, or .clone() one of them",
        )
    return tuple(
        (
            a,
            b,
            arguments[a].storage_offset(),
            arguments[b].storage_offset(),
            arguments[a] is arguments[b],
        )
        for a, b in pairs
    )


def _strided_scatter(
    whole: torch.Tensor, part: torch.Tensor, sizes: Any, strides: Any, offset: Any = None
) -> torch.Tensor:
    """This is how AOTAutograd writes one of several arguments that it has merged."""
    ordered = whole.permute(order := memory_order(whole))
    if whole.storage_offset() != 0 or not ordered.is_contiguous():
        return NotImplemented
    places = torch.arange(whole.numel()).as_strided(sizes, strides, offset)
    written = ordered.reshape(-1).index_put((places,), part)
    return written.view(ordered.shape).permute([order.index(k) for k in range(whole.ndim)])


DECOMPOSITIONS = {torch.ops.aten.as_strided_scatter.default: _strided_scatter}
