"""How a Python function's nested arguments and results map to a signature's flat tensors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Trees:
    """`flatten(args, kwargs)` gives the inputs in order, or raises an OccError.

    `unflatten(outputs)` nests the outputs as the function does.
    """

    flatten: Callable[[tuple[Any, ...], dict[str, Any]], Sequence[Any]]
    unflatten: Callable[[Sequence[Any]], Any]
    is_plain: bool = True  # tensors that are given in order need no `flatten`
