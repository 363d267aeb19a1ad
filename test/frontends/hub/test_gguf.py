"""GGUF files, against what `transformers` makes of them in float32."""

import gguf
import numpy as np
import pytest
import torch
import transformers
from support.language_models import assert_follows
from support.tools import only_in_full_suite

import occ

KINDS = gguf.GGMLQuantizationType
MATRICES = {
    "token_embd": (256, 128, KINDS.Q8_0),
    "blk.0.attn_q": (128, 128, KINDS.Q4_0),
    "blk.0.attn_k": (64, 128, KINDS.Q5_0),
    "blk.0.attn_v": (64, 128, KINDS.F16),
    "blk.0.attn_output": (128, 128, KINDS.Q4_1),
    "blk.0.ffn_gate": (96, 128, KINDS.Q5_1),
    "blk.0.ffn_up": (96, 128, KINDS.Q4_0),
    "blk.0.ffn_down": (128, 96, KINDS.Q4_0),
}


def write(path, extra=None, matrices=MATRICES, stretch=1.0):
    writer, rng = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_block_count(1)
    writer.add_context_length(160)
    writer.add_embedding_length(128)
    writer.add_feed_forward_length(96)
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_rope_dimension_count(32)
    writer.add_rope_scaling_factor(stretch)
    writer.add_vocab_size(256)
    for name, (rows, columns, kind) in matrices.items():
        values = gguf.quantize(rng.standard_normal((rows, columns), np.float32) / 8, kind)
        writer.add_tensor(f"{name}.weight", values, raw_dtype=kind)
    for name in "blk.0.attn_norm", "blk.0.ffn_norm", "output_norm":
        writer.add_tensor(f"{name}.weight", np.float32(rng.uniform(0.5, 1.5, 128)))
    if extra:
        writer.add_tensor(
            "extra.weight",
            np.zeros((1, gguf.GGML_QUANT_SIZES[extra][1]), np.uint8),
            raw_dtype=extra,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.mark.parametrize(
    ("precision", "tolerance"), [("f32", 2e-4), pytest.param(None, 3e-2, marks=only_in_full_suite)]
)
def test_blocks_keep_their_bits(tmp_path, precision, tolerance):
    path = write(tmp_path / "Tiny.GGUF")
    report = occ.CPUCompiler(precision=precision).compile(path, tmp_path / "m.so")
    assert report.weight_bytes < 1.25 * path.stat().st_size
    reference = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, gguf_file=path.name, dtype=torch.float32
    )
    assert_follows(occ.load(tmp_path / "m.so").context(), reference, tolerance=tolerance)


@pytest.mark.parametrize("size", [10, 200, 2000, -100])
def test_a_truncated_file(tmp_path, size):
    path = write(tmp_path / "m.gguf")
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(occ.OccError, match=r"m\.gguf: the file is truncated"):
        occ.compile(path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"extra": KINDS.IQ2_XS},
            "'extra.weight' is in the format IQ2_XS, which occ does not read",
        ),
        ({"stretch": 4.0}, "its rope.scaling.factor is 4, which occ does not read"),
        ({"extra": KINDS.Q4_0}, "has no place for the weight 'extra.weight'"),
        ({"matrices": dict(list(MATRICES.items())[:-1])}, "no weight for 'model.layers.0.mlp.down"),
    ],
)
def test_a_file_that_cannot_be_used(tmp_path, options, message):
    with pytest.raises(occ.OccError, match=message):
        occ.compile(write(tmp_path / "m.gguf", **options))
