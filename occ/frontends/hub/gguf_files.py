"""Loads a GGUF file. `transformers` builds the model and names its weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from transformers import modeling_gguf_pytorch_utils as conversions
from transformers.initialization import no_init_weights

from occ.abi.element_types import NAMED_TYPES
from occ.errors import OccError
from occ.frontends.hub.attention import choose_attention
from occ.frontends.hub.checkpoint import Checkpoint, explaining, in_file
from occ.frontends.pytorch.literals import Source
from occ.frontends.pytorch.private import replaced
from occ.ir.scalar import Tensor
from occ.ir.semantics import U8
from occ.ops.block_formats import GGUF, dequantized
from occ.ops.builder import Builder

_FLOATS = {"f32": "float32", "f16": "float16", "bf16": "bfloat16"}
_ROPE_DIVISORS = "rope_freqs.weight"


def load_gguf(path: Path) -> Checkpoint:
    reader = _read(path)
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    for name, tensor in tensors.items():
        if _format(tensor) not in (*_FLOATS, *GGUF):
            raise OccError(
                f"'{name}' is in the format {tensor.tensor_type.name}, which occ does not read",
                "a file in Q4_0, Q8_0 or one of the K formats",
            )
    options = {"gguf_file": path.name, "trust_remote_code": False, "local_files_only": True}
    # Each of these would parse the vocabulary again, which takes seconds.
    with explaining("transformers cannot load it"), replaced(gguf, "GGUFReader", lambda _: reader):
        config = transformers.AutoConfig.from_pretrained(path.parent, **options)
        tokenizer = None
        if "tokenizer.ggml.tokens" in reader.fields:
            tokenizer = transformers.AutoTokenizer.from_pretrained(path.parent, **options)
        with no_init_weights():
            model = transformers.AutoModelForCausalLM.from_config(
                config, dtype=torch.float32, attn_implementation="eager"
            )
        model.tie_weights()
        architecture = reader.fields["general.architecture"].contents()
        kind = conversions.TENSOR_PROCESSORS.get(architecture, conversions.TensorProcessor)
        processor = kind(config.to_dict())
        names = conversions.get_gguf_hf_weights_map(model, processor, architecture)
    _check_rope(reader, architecture, config)
    choose_attention(model)
    checkpoint = Checkpoint(model.eval(), tokenizer)
    checkpoint.has_blocks = any(_format(tensor) in GGUF for tensor in tensors.values())
    if (divisors := tensors.pop(_ROPE_DIVISORS, None)) is not None:
        for name, buffer in model.named_buffers():
            if name.endswith("inv_freq"):
                buffer /= torch.tensor(divisors.data)
    unset = {id(parameter): name for name, parameter in model.named_parameters()}
    for name, tensor in tensors.items():
        if name not in names:
            raise OccError(f"a {type(model).__name__} has no place for the weight '{name}'")
        parameter = model.get_parameter(names[name])
        unset.pop(id(parameter), None)
        with explaining(f"cannot use the weight '{name}'"):
            _fill(checkpoint, parameter, path, tensor, processor)
    if unset:
        raise OccError(f"it has no weight for '{next(iter(unset.values()))}'")
    return checkpoint


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise OccError("it is not a GGUF file")
    try:
        reader = gguf.GGUFReader(path)
    except (ValueError, IndexError, KeyError, OverflowError) as error:
        if "GGMLQuantizationType" in str(error) or "version" in str(error):
            raise OccError(f"it is in a format that occ does not read: {error}") from None
        raise OccError(f"the file is truncated or damaged ({error})", "download it again") from None
    if any(x.data_offset + x.n_bytes > path.stat().st_size for x in reader.tensors):
        raise OccError("the file is truncated", "download it again")
    if reader.byte_order != "I":
        raise OccError("it is big-endian, which occ does not read")
    if (parts := reader.fields.get("split.count")) and parts.contents() > 1:
        raise OccError("it is one shard of several", "llama-gguf-split --merge")
    return reader


def _check_rope(reader: Any, architecture: str, config: Any) -> None:
    """`transformers` mostly passes over these keys, and would then get the positions wrong."""
    for key in "rope.scaling.factor", "rope.scale_linear":
        field = reader.fields.get(f"{architecture}.{key}")
        is_kept = "factor" in str(getattr(config, "rope_parameters", ""))
        if field and field.contents() not in (0, 1) and not is_kept:
            raise OccError(
                f"its {key} is {field.contents():g}, which occ does not read from a GGUF file",
                "the model's folder with --quantize",
            )


def _format(tensor: Any) -> str:
    return tensor.tensor_type.name.lower()


def _fill(checkpoint: Checkpoint, parameter: Any, path: Path, tensor: Any, processor: Any) -> None:
    def converted(values: np.ndarray) -> np.ndarray:
        return processor.process(values, tensor.name, parsed_parameters={"tensors": {}}).weights

    shape = tuple(map(int, tensor.shape[::-1]))
    if len(shape) != 2:
        values = converted(gguf.dequantize(tensor.data, tensor.tensor_type))
        parameter.data = torch.tensor(values).reshape(parameter.shape)
        return
    # A matrix of row numbers shows what the conversion does to the real one.
    probe = np.arange(shape[0])[:, None] + np.array([0, 0.25, 0.5])
    moved = converted(probe)
    is_transposed = moved.shape != probe.shape
    rows = (moved.T if is_transposed else moved)[:, 0].astype(int)
    if not np.array_equal(moved.T if is_transposed else moved, probe[rows]):
        raise OccError(f"the weight '{tensor.name}' needs a conversion that would break its blocks")
    if tuple(parameter.shape) != (shape[::-1] if is_transposed else shape):
        raise OccError(f"the weight '{tensor.name}' is {shape}, not {tuple(parameter.shape)}")
    checkpoint.stand_in(parameter, _matrix(path, tensor, shape, rows, is_transposed))


def _matrix(
    path: Path, tensor: Any, shape: tuple[int, ...], rows: np.ndarray, is_transposed: bool
) -> Source:
    format, offset, nbytes = _format(tensor), int(tensor.data_offset), int(tensor.n_bytes)
    stored = in_file(tensor.name, path, offset, U8, (nbytes,))
    data = replace(stored, load=lambda: stored.load().reshape(len(rows), -1)[rows].reshape(-1))

    def add(build: Builder) -> Tensor:
        if format in GGUF:
            matrix = dequantized(build, build.constant(data), GGUF[format], shape)
        else:
            type = NAMED_TYPES[_FLOATS[format]]
            codes = replace(
                data,
                dtype=type.stored,
                shape=shape,
                load=lambda: data.load().view(type.stored).reshape(shape),
            )
            matrix = build.stored_constant(codes, type).tensor
        return build.transpose(matrix, (1, 0)) if is_transposed else matrix

    return add
