"""A model whose large weights are stand-ins, and the ways to their real data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from occ.errors import OccError, cause_of
from occ.frontends.pytorch.literals import Source
from occ.ir.weights import Weight


@dataclass
class Checkpoint:
    """It is traced in float32, whatever type its weights are stored in."""

    model: Any
    tokenizer: Any | None
    sources: dict[int, Source] = field(default_factory=dict)
    has_blocks: bool = False  # of a GGUF file, whose products may round their activations

    def stand_in(self, parameter: torch.Tensor, source: Source) -> None:
        parameter.data = torch.zeros(()).expand(parameter.shape)
        self.sources[parameter.data_ptr()] = source


def in_file(name: str, path: Path, offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> Weight:
    """Read each time that it is asked for, so that only one need be in memory."""

    def load() -> np.ndarray:
        return np.fromfile(path, dtype, int(np.prod(shape)), offset=offset).reshape(shape)

    return Weight(name, dtype, shape, load)


@contextmanager
def explaining(what: str) -> Iterator[None]:
    """The libraries raise errors of all kinds for a file that they cannot use."""
    try:
        yield
    except (OccError, MemoryError):
        raise
    except Exception as error:
        cause = cause_of(error) or repr(error)
        raise OccError(f"{what}: {cause}") from error
