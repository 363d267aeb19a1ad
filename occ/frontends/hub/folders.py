"""Loads a folder with a configuration and safetensors. It runs no code of the folder's."""

import json
import mmap
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import transformers

from occ.abi.element_types import NAMED_TYPES
from occ.errors import OccError
from occ.frontends.hub.attention import choose_attention
from occ.frontends.hub.checkpoint import Checkpoint, explaining, in_file
from occ.frontends.hub.files import CONFIG, shards_of
from occ.frontends.pytorch.literals import Source
from occ.ir.semantics import F32
from occ.ir.weights import MIN_NARROW_ELEMENTS, Weight
from occ.runtime.tensors import as_array

_LOCAL = {"trust_remote_code": False, "local_files_only": True}
_TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "vocab.txt", "spiece.model", "tokenizer.model")
_SIZE_BYTES = 8  # of a safetensors file's header

Place = tuple[Path, int]


def load_folder(folder: Path) -> Checkpoint:
    with explaining(f"cannot read {CONFIG}"):
        fields = json.loads((folder / CONFIG).read_bytes())
        kind = fields["model_type"]
    if kind not in transformers.CONFIG_MAPPING:
        own = ", and occ never runs a repository's own code" * ("auto_map" in fields)
        raise OccError(f"transformers has no architecture '{kind}'{own}")
    if "quantization_config" in fields:
        method = fields["quantization_config"].get("quant_method", "another library")
        raise OccError(
            f"its weights are quantised by {method}, which occ does not read",
            "the original model with --quantize, or a GGUF file",
        )
    places = {k: x for path in shards_of(folder) for k, x in _places(path).items()}
    with explaining("transformers cannot load it"):
        config = transformers.CONFIG_MAPPING[kind].from_dict(fields)
        model, found = _class_of(config).from_pretrained(
            folder,
            config=config,
            dtype="auto",
            use_safetensors=True,
            output_loading_info=True,
            attn_implementation="eager",  # whichever the folder names, which may be a download
            **_LOCAL,
        )
    missing = set(found["missing_keys"])
    if any("pooler." in key for key in missing):  # as in many checkpoints; it is only an output
        model.base_model.pooler = None
    choose_attention(model)
    checkpoint = Checkpoint(model, _tokenizer(folder) if model.can_generate() else None)
    stored = _stored_places(model, places)
    for name, parameter in model.named_parameters():
        if name in missing:
            checkpoint.stand_in(parameter, partial(_absent, name))
        elif parameter.is_floating_point() and parameter.numel() >= MIN_NARROW_ELEMENTS:
            checkpoint.stand_in(parameter, _source(name, parameter, stored.get(name)))
    if absent := missing.intersection(name for name, _ in model.named_buffers()):
        _absent(min(absent))
    model.float().eval()
    return checkpoint


def _absent(name: str, *_: Any) -> NoReturn:
    """For a parameter, only if the model turns out to read it."""
    raise OccError(f"the files have no weight '{name}'")


def _class_of(config: Any) -> Any:
    for name in config.architectures or ():
        found = getattr(transformers, name, None)
        if isinstance(found, type) and issubclass(found, transformers.PreTrainedModel):
            return found
    return transformers.AutoModel


def _tokenizer(folder: Path) -> Any | None:
    if not any((folder / name).is_file() for name in _TOKENIZER_FILES):
        return None
    with explaining("cannot load its tokenizer"):
        return transformers.AutoTokenizer.from_pretrained(folder, **_LOCAL)


def _places(path: Path) -> dict[str, Place]:
    with explaining(f"{path.name} is no safetensors file"), path.open("rb") as file:
        start, size = (
            _SIZE_BYTES + int.from_bytes(file.read(_SIZE_BYTES), "little"),
            path.stat().st_size,
        )
        if start > size:
            raise OccError(f"{path.name} is truncated, or no safetensors file", "git lfs pull")
        header = json.loads(file.read(start - _SIZE_BYTES))
        spans = {k: x["data_offsets"] for k, x in header.items() if k != "__metadata__"}
        if any(start + end > size for _, end in spans.values()):
            raise OccError(f"{path.name} is truncated", "download it again")
    return {name: (path, start + first) for name, (first, _) in spans.items()}


def _stored_places(model: Any, places: dict[str, Place]) -> dict[str, Place]:
    """Of the parameters that are views of a mapped file. Reading those would keep them in memory.

    Such views, unlike tensors that loading has converted, agree on where their file is mapped.
    """
    prefix, found = f"{model.base_model_prefix}.", {}
    for name, parameter in model.named_parameters():
        keys = name, name.removeprefix(prefix), prefix + name
        if place := next((places[key] for key in keys if key in places), None):
            found[name] = place, parameter.data_ptr() - place[1]
    bases = Counter(base for _, base in found.values() if base % mmap.PAGESIZE == 0)
    return {name: place for name, (place, base) in found.items() if bases[base] > 1}


def _source(name: str, parameter: Any, place: Place | None) -> Source:
    type = NAMED_TYPES[str(parameter.dtype).removeprefix("torch.")]
    if place and parameter.is_contiguous():
        stored = in_file(name, *place, type.stored, tuple(parameter.shape))
    else:
        stored = Weight.of(name, as_array(parameter))
    return lambda build: build.converted(build.stored_constant(stored, type).tensor, F32)
