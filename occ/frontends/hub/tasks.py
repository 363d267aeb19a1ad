"""The entries that a model gets, by its kind: an encoder, a decoder, or both."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import transformers

from occ.abi.signature import MAIN_ENTRY
from occ.errors import OccError
from occ.frontends.pytorch.caches import keeping_everything, slots_of
from occ.frontends.pytorch.slots import Slot
from occ.frontends.pytorch.tracing import Traceable

LENGTH, BATCH, SOURCE_LENGTH = "length", "batch", "source_length"
HAS_SOURCE = "has_source"  # in the state of an encoder-decoder
_EXAMPLE_TOKENS, _EXAMPLE_SAMPLES = 4, 4000
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")

Inputs = dict[str, tuple[torch.Tensor, tuple[int | str, ...]]]  # an example, and the shape


@dataclass
class Task:
    entries: dict[str, Traceable]
    slots: list[Slot] = field(default_factory=list)
    limits: dict[str, int | None] = field(
        default_factory=dict
    )  # of an entry's tokens, with the past


class _Entry(torch.nn.Module):
    def __init__(self, model: Any, function: Callable[..., Mapping[str, Any]]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, **inputs: torch.Tensor) -> Mapping[str, Any]:
        return self.function(**inputs)


class _ZeroProducts(torch.overrides.TorchFunctionMode):
    """For a run that is only to show shapes. PyTorch would copy each stand-in to multiply by it."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is torch.nn.functional.linear and len(args) > 1:
            return args[0].new_zeros(*args[0].shape[:-1], len(args[1]))
        return function(*args, **kwargs or {})


def _traceable(model: Any, function: Callable[..., Mapping[str, Any]], inputs: Inputs) -> Traceable:
    examples, shapes = ({name: pair[k] for name, pair in inputs.items()} for k in (0, 1))
    traceable = Traceable.of(_Entry(model, function), examples, shapes)
    return replace(traceable, origin=type(model).__name__)


def task_of(model: Any) -> Task:
    if not model.can_generate():
        return _encoder(model)
    return _encoder_decoder(model) if model.config.is_encoder_decoder else _decoder(model)


def _positions(model: Any) -> int | None:
    config = model.config.get_text_config(decoder=True)
    limits = (getattr(config, x, None) for x in ("max_target_positions", "max_position_embeddings"))
    return next((limit for limit in limits if limit and limit > 0), None)


def _tokens(batch: int | str, length: str) -> tuple[torch.Tensor, tuple[int | str, ...]]:
    return torch.ones((1, _EXAMPLE_TOKENS), dtype=torch.int64), (batch, length)


def _main_input(model: Any, batch: int | str, length: str) -> Inputs:
    name, config = model.main_input_name, model.config
    if name == "input_ids":
        return {name: _tokens(batch, length)}
    if name == "input_values":
        return {name: (torch.zeros(1, _EXAMPLE_SAMPLES), (batch, length))}
    if name == "input_features" and hasattr(config, "max_source_positions"):
        sizes: tuple[int, ...] = config.num_mel_bins, 2 * config.max_source_positions
    elif name == "pixel_values":
        config = getattr(config, "encoder", None) or config
        side = getattr(config, "image_size", 224)
        sizes = (
            getattr(config, "num_channels", 3),
            *((side, side) if isinstance(side, int) else side),
        )
    else:
        raise OccError(
            f"occ does not know the shape of a {type(model).__name__}'s '{name}'",
            "occ.compile(model, examples) in Python",
        )
    return {name: (torch.zeros(1, *sizes), (batch, *sizes))}


def _encoder(model: Any) -> Task:
    inputs, parameters = (
        _main_input(model, BATCH, LENGTH),
        inspect.signature(model.forward).parameters,
    )
    if is_text := "input_ids" in inputs:
        has_segments = getattr(model.config, "type_vocab_size", 0) > 1
        others = ["attention_mask", *["token_type_ids"] * has_segments]
        inputs |= {name: _tokens(BATCH, LENGTH) for name in others if name in parameters}

    def encode(**given: torch.Tensor) -> dict[str, Any]:
        results = model(**given, return_dict=True)
        return {name: x for name, x in results.items() if torch.is_tensor(x)}

    limits = {MAIN_ENTRY: _positions(model)} if is_text else {}
    return Task({MAIN_ENTRY: _traceable(model, encode, inputs)}, limits=limits)


def _last_logits(model: Any, cache: Any, **arguments: Any) -> dict[str, Any]:
    parameters = inspect.signature(model.forward).parameters
    arguments[next((x for x in _CACHE_NAMES if x in parameters), _CACHE_NAMES[0])] = cache
    if "logits_to_keep" in parameters:
        arguments["logits_to_keep"] = 1
    return {"logits": model(**arguments, use_cache=True, return_dict=True).logits[:, -1]}


def _decoder(model: Any) -> Task:
    cache = keeping_everything(transformers.DynamicCache(config=model.config))

    def decode(input_ids: torch.Tensor) -> dict[str, Any]:
        return _last_logits(model, cache, input_ids=input_ids)

    ids = _tokens(1, LENGTH)
    with _ZeroProducts():
        slots = slots_of(cache, "cache", lambda: decode(ids[0]), 1)
    if not slots:
        raise OccError(f"a {type(model).__name__} keeps its past where occ cannot find it")
    entries = {MAIN_ENTRY: _traceable(model, decode, {"input_ids": ids})}
    return Task(entries, slots, {MAIN_ENTRY: _positions(model)})


def _encoder_decoder(model: Any) -> Task:
    """`encode` keeps each layer's keys and values of the source, and starts a new text."""

    def new_cache() -> Any:
        parts = (keeping_everything(transformers.DynamicCache()) for _ in range(2))
        return transformers.EncoderDecoderCache(*parts)

    def step(ids: torch.Tensor, encoded: torch.Tensor, cache: Any) -> dict[str, Any]:
        outputs = transformers.modeling_outputs.BaseModelOutput(encoded)
        return _last_logits(model, cache, decoder_input_ids=ids, encoder_outputs=outputs)

    def encode(**given: torch.Tensor) -> dict[str, Any]:
        encoded = model.get_encoder()(**given, return_dict=True).last_hidden_state
        step(torch.ones((1, 1), dtype=torch.int64), encoded, fresh := new_cache())
        for kept, layer in zip(source.layers, fresh.cross_attention_cache.layers, strict=True):
            kept.keys, kept.values = layer.keys, layer.values
        for kept in own.layers:
            kept.keys, kept.values = (
                x.new_zeros((*x.shape[:-2], 0, x.shape[-1])) for x in (kept.keys, kept.values)
            )
        flags[HAS_SOURCE] = torch.ones((), dtype=torch.bool)
        return {"last_hidden_state": encoded}

    def decode(input_ids: torch.Tensor) -> dict[str, Any]:
        # With its keys and values at hand, only the shape of the encoder's result is read.
        return step(input_ids, torch.zeros(1, source.layers[0].keys.shape[-2], width), cache)

    inputs, ids, cache = _main_input(model, 1, SOURCE_LENGTH), _tokens(1, LENGTH), new_cache()
    own, source = cache.self_attention_cache, cache.cross_attention_cache
    ((example, shape),) = inputs.values()
    with _ZeroProducts():
        encoded = model.get_encoder()(example, return_dict=True).last_hidden_state
        slots = slots_of(own, "cache", lambda: step(ids[0], encoded, cache), 1)
    width, length = encoded.shape[-1], "encoded_length" if SOURCE_LENGTH in shape else None
    for number, layer in enumerate(source.layers):
        for key in "keys", "values":
            *outer, count, depth = getattr(layer, key).shape
            first, shape = torch.zeros(*outer, 0, depth), (*outer, length or count, depth)
            slots.append(Slot(f"source.{number}.{key}", vars(layer), key, first, shape))
    flags = {HAS_SOURCE: torch.zeros((), dtype=torch.bool)}
    slots.append(Slot(HAS_SOURCE, flags, HAS_SOURCE, flags[HAS_SOURCE], ()))
    entries = {
        "encode": _traceable(model, encode, inputs),
        "decode": _traceable(model, decode, {"input_ids": ids}),
    }
    return Task(entries, slots, {"decode": _positions(model)})
