"""Tiny language models with random weights, saved as the hub has them."""

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SIZES = {
    "vocab_size": 260,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 160,
    "initializer_range": 0.15,
    "bos_token_id": 256,
    "eos_token_id": 257,
    "pad_token_id": 257,
}
TEMPLATE = "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}</s>{% endfor %}<s>assistant:"


def byte_tokenizer():
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: k for k, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


def saved_decoder(folder, kind="llama", dtype=torch.float32, shard="1GB", **changes):
    """Gives the same model in float32."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SIZES | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    model.save_pretrained(folder, max_shard_size=shard)
    byte_tokenizer().save_pretrained(folder)
    return transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )


def token_ids(count):
    return np.random.default_rng(count).integers(0, 256, (1, count))


@torch.no_grad()
def assert_follows(context, reference, ends=(1, 70, 71, 72, 140), tolerance=2e-4):
    """Feeds a text in pieces, and compares with the reference's logits of the whole."""
    ids = token_ids(ends[-1])
    want = reference(torch.tensor(ids), use_cache=False).logits[0].numpy()
    for start, end in zip((0, *ends), ends):
        (got,) = context.run({"input_ids": ids[:, start:end]})["logits"]
        np.testing.assert_allclose(got, want[end - 1], atol=tolerance * np.abs(want).max())
