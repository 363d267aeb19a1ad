"""Makes state of a cache of the `transformers` library."""

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from occ.frontends.pytorch.slots import Slot
from occ.frontends.pytorch.snapshot import Snapshot

PAST = "past_length"


def is_cache(x: Any) -> bool:
    module = sys.modules.get("transformers.cache_utils")
    return module is not None and isinstance(x, module.Cache)


@cache
def _growing_layer() -> type:
    from transformers import DynamicLayer

    class GrowingLayer(DynamicLayer):
        def get_seq_length(self) -> Any:
            """The base class branches on an empty cache, which a trace cannot."""
            return 0 if self.keys is None else self.keys.shape[-2]

    return GrowingLayer


def keeping_everything(given: Any) -> Any:
    """A copy in which a sliding layer drops nothing, so that it can be rewound. Its mask slides."""
    from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

    result = copy.deepcopy(given)
    layers = getattr(result, "self_attention_cache", result).layers
    for number, layer in enumerate(layers):
        is_whole = getattr(layer, "cumulative_length", 0) < getattr(layer, "sliding_window", 1)
        if type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) and is_whole:
            layers[number] = _growing_layer()()
            if layer.get_seq_length():
                layers[number].update(layer.keys, layer.values)
    if getattr(result, "layer_class_to_replicate", None) is DynamicLayer:
        result.layer_class_to_replicate = _growing_layer()
    return result


def _tensors(cache: Any) -> dict[tuple[int, str], torch.Tensor]:
    return {
        (number, key): tensor.clone()
        for number, layer in enumerate(cache.layers)
        for key, tensor in vars(layer).items()
        if torch.is_tensor(tensor)
    }


def slots_of(cache: Any, name: str, step: Callable[[], Any], batch: int | str | None) -> list[Slot]:
    """Takes two real steps, which give the layers their tensors and show which axes grow."""
    first = _tensors(cache)
    step()
    once = _tensors(cache)
    step()
    slots = []
    for (number, key), tensor in _tensors(cache).items():
        sizes = list(zip(once[number, key].shape, tensor.shape, strict=True))
        shape: list[int | str] = [a if a == b else PAST for a, b in sizes]
        start = first.get((number, key))
        if start is None or not start.numel():
            start = tensor.new_zeros([a if a == b else 0 for a, b in sizes])
        if isinstance(batch, str) and tensor.ndim > 1 and not start.any():
            shape[0] = batch
        holder = vars(cache.layers[number])
        slots.append(Slot(f"{name}.{number}.{key}", holder, key, start, tuple(shape)))
    return slots


@contextmanager
def undoing(source: Any) -> Iterator[None]:
    """For a real run, which unlike a trace may write to a module's buffers."""
    root = getattr(source, "__self__", source)
    buffers = list(root.buffers()) if isinstance(root, torch.nn.Module) else []
    snapshot, saved = Snapshot(source), [x.clone() for x in buffers]
    with torch.no_grad():
        try:
            yield
        finally:
            snapshot.restore()
            for tensor, old in zip(buffers, saved):
                if not torch.equal(tensor, old):
                    tensor.copy_(old)
