"""Places in Python objects whose tensor a program replaces, and which so become state.

While the program is traced, each holds one more input. What it holds afterwards is an output.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from occ.frontends.pytorch.small_sizes import with_ones


@dataclass(frozen=True, eq=False)
class Slot:
    name: str
    holder: dict[str, Any]
    key: str
    first: torch.Tensor  # what it starts with
    shape: tuple[int | str, ...]


class NewSlots(Exception):
    """The program has to be traced again, with these too."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self.slots = slots


@contextmanager
def holding(slots: Sequence[Slot], tensors: Sequence[Any]) -> Iterator[Callable[[], list[Any]]]:
    """Gives a function that tells what the slots hold by then."""
    before = [slot.holder[slot.key] for slot in slots]
    try:
        for slot, tensor in zip(slots, tensors, strict=True):
            # A write in place must change no input. What starts empty has nothing to write to.
            slot.holder[slot.key] = tensor.clone() if slot.first.numel() else tensor
        yield lambda: [slot.holder[slot.key] for slot in slots]
    finally:
        for slot, tensor in zip(slots, before):
            slot.holder[slot.key] = tensor


class BufferWatch:
    """Notes the buffers that a program assigns to. Make it before they are swapped for fakes."""

    def __init__(self, source: Any, known: Sequence[Slot]) -> None:
        root = getattr(source, "__self__", source)
        is_plain = isinstance(root, torch.nn.Module) and not isinstance(
            root, torch.jit.ScriptModule
        )
        taken = {(id(slot.holder), slot.key) for slot in known}
        self._buffers = [
            Slot(f"{path}.{key}".lstrip("."), holder, key, tensor, tuple(tensor.shape))
            for path, module in (root.named_modules() if is_plain else ())
            for holder in [vars(module)["_buffers"]]
            for key, tensor in holder.items()
            if tensor is not None and (id(holder), key) not in taken
        ]
        self.assigned: list[Slot] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        before = [slot.holder.get(slot.key) for slot in self._buffers]
        yield
        self.assigned = []
        for slot, old in zip(self._buffers, before):
            new: Any = slot.holder.get(slot.key)
            if new is not old and torch.is_tensor(new) and new.ndim == slot.first.ndim:
                shape = tuple(
                    size if with_ones(now) == size else f"{slot.name}_dim{axis}"
                    for axis, (size, now) in enumerate(zip(slot.shape, new.shape))
                )
                self.assigned.append(Slot(slot.name, slot.holder, slot.key, slot.first, shape))
