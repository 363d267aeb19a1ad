"""Folders as `save_pretrained` writes them, against the library that wrote them."""

import json
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from support.language_models import assert_follows, saved_decoder, token_ids
from support.onnx_models import refused
from support.tools import only_in_full_suite, tool

import occ
from occ.frontends.detection import format_of, stem_of

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("100% llamá")
    reference = saved_decoder(folder / "hub", dtype=torch.bfloat16, shard="60KB")
    occ.CPUCompiler().compile(folder / "hub", folder / "chat.so", dump_dir=folder / "steps")
    return folder, reference


def test_a_text_in_pieces_whole_and_after_rewinding(llama):
    folder, reference = llama
    context, ids = occ.load(folder / "chat.so").context(), token_ids(140)
    assert_follows(context, reference)
    context.rewind(65)
    again = context.run({"input_ids": ids[:, 65:]})["logits"]
    context.reset()
    np.testing.assert_allclose(again, context.run({"input_ids": ids})["logits"], atol=1e-4)


def test_the_masked_half_is_skipped_and_no_cache_is_copied(llama):
    text = (llama[0] / "steps/step1_linalg.mlir").read_text()
    assert "skip_masked = true" in text and "@pack_" not in text
    lowered = (llama[0] / "steps/step2_vector.mlir").read_text()
    assert lowered.count("call @occ_extend_state") == 4


def test_the_limit_leaves_the_context_usable(llama):
    context = occ.load(llama[0] / "chat.so").context()
    for count, message in (161, "161 tokens, and the model's limit is 160"), (0, "no tokens"):
        with refused(message):
            context.run({"input_ids": token_ids(count)})
    assert_follows(context, llama[1], [159, 160])


def test_a_dump_keeps_the_tokenizer(llama):
    original = occ.load(llama[0] / "chat.so").generation
    assert original["tokenizer"] and original["stop_tokens"] == [257]
    assert occ.compile(llama[0] / "steps/step3_llvm.mlir").generation == original


def greedy(reference, ids, count):
    return reference.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)[
        0, len(ids) :
    ].tolist()


def test_the_c_example(llama):
    folder, reference = llama
    build = (
        tool("cc"),
        "-I.",
        EXAMPLES / "generate.c",
        "./chat.so",
        "-Wl,-rpath,.",
        "-o",
        "generate",
    )
    subprocess.run(build, cwd=folder, check=True)
    output = subprocess.check_output(["./generate", "8", "5", "6", "7"], cwd=folder)
    assert list(map(int, output.split())) == greedy(reference, [5, 6, 7], 8)


def test_generate(llama, command):
    folder, reference = llama
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "hub")

    def generated(*flags):
        return json.loads(
            command("generate", folder / "chat.so", "é?", "-n", 9, "--json", *flags).out
        )

    found = generated()
    assert tokenizer.decode(found["prompt_tokens"]) == "<s>user:é?</s><s>assistant:"
    assert found["tokens"] == greedy(reference, found["prompt_tokens"], 9)
    assert tokenizer.decode(generated("--raw")["prompt_tokens"]) == "é?"
    a, b, c = (generated("--temperature", 2, "--seed", seed)["tokens"] for seed in (1, 1, 2))
    assert a == b != c
    assert "tokens per second" in command("generate", folder / "chat.so", "x", "-n", 2).err


@only_in_full_suite
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("qwen2", {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}),
        ("qwen3", {}),
        ("gemma", {"num_key_value_heads": 1}),
        ("gemma2", {"sliding_window": 20, "attn_logit_softcapping": 2.0}),
        ("gemma3_text", {"sliding_window": 20}),
        ("phi", {}),
        ("phi3", {"sliding_window": 20}),
        ("mistral", {"sliding_window": 20, "num_attention_heads": 6}),
        ("gpt2", {}),
    ],
)
def test_architectures(tmp_path, kind, changes):
    reference = saved_decoder(tmp_path, kind, **changes)
    assert_follows(occ.compile(tmp_path).context(), reference)


@only_in_full_suite
def test_an_encoder_has_a_symbolic_batch_and_length(tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=256, num_hidden_layers=1, **sizes)
    reference = transformers.BertForSequenceClassification(config).eval()
    reference.save_pretrained(tmp_path)
    model = occ.compile(tmp_path)
    for batch, length in (1, 1), (3, 17):
        ids = token_ids(batch * length).reshape(batch, length)
        mask = np.int64(np.arange(length) <= 5 * np.arange(batch)[:, None])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
        want = reference(**{name: torch.tensor(x) for name, x in inputs.items()}).logits
        np.testing.assert_allclose(model.run(inputs)["logits"], want.detach(), atol=1e-5)


@only_in_full_suite
@torch.no_grad()
def test_an_encoder_decoder(tmp_path):
    sizes = {"d_model": 64, "d_ff": 64, "d_kv": 16, "num_heads": 2, "num_layers": 2}
    config = transformers.T5Config(vocab_size=256, decoder_start_token_id=0, **sizes)
    reference = transformers.T5ForConditionalGeneration(config).eval()
    reference.save_pretrained(tmp_path)
    context, text = occ.compile(tmp_path).context(), token_ids(70)
    with refused("the entry 'encode' must run first"):
        context.run({"input_ids": text}, entry="decode")
    for source in token_ids(67), token_ids(1):
        want = reference(torch.tensor(source), decoder_input_ids=torch.tensor(text)).logits[0]
        context.run({"input_ids": source}, entry="encode")
        for start, end in (0, 1), (1, 69), (69, 70), (3, 5):
            context.rewind(start)
            (got,) = context.run({"input_ids": text[:, start:end]}, entry="decode")["logits"]
            np.testing.assert_allclose(got, want[end - 1], atol=1e-4)


@only_in_full_suite
def test_the_whisper_example(tmp_path):
    """Downloads whisper-tiny, by its name."""
    name, speech = "openai/whisper-tiny", tmp_path / "speech.wav"
    subprocess.run(
        [tool("espeak-ng"), "-s", "140", "-w", speech, "The weather is nice today."], check=True
    )
    occ.CPUCompiler().compile(name, tmp_path / "whisper.so")
    example = runpy.run_path(EXAMPLES / "whisper.py")
    text = example["transcribe"](str(tmp_path / "whisper.so"), str(speech))

    processor = transformers.AutoProcessor.from_pretrained(name)
    features = processor(
        example["samples_of"](str(speech)), sampling_rate=16000, return_tensors="pt"
    )
    reference = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    tokens = reference.generate(features.input_features, language="en", task="transcribe")
    assert "today" in text and text == processor.decode(tokens[0], skip_special_tokens=True).strip()


def rewrite_config(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def shard(folder):
    return sorted(folder.glob("*.safetensors"))[1]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda x: shard(x).unlink(), r"the shard model-00002-of-\d+.safetensors is missing"),
        (lambda x: shard(x).write_bytes(shard(x).read_bytes()[:-9]), "safetensors is truncated"),
        (lambda x: (x / "model.safetensors.index.json").unlink(), "weights that are pickled"),
        (lambda x: (x / "config.json").write_text("{"), "cannot read config.json"),
        (lambda x: rewrite_config(x, model_type="mine", auto_map={}), "never runs a repository's"),
        (
            lambda x: rewrite_config(x, quantization_config={"quant_method": "awq"}),
            "quantised by awq",
        ),
        (lambda x: rewrite_config(x, num_hidden_layers=3), "no weight 'model.layers.2."),
    ],
)
def test_a_damaged_folder(tmp_path, damage, message):
    saved_decoder(tmp_path, shard="100KB")
    damage(tmp_path)
    with pytest.raises(occ.OccError, match=f"^{tmp_path}: .*{message}"):
        occ.compile(tmp_path)


def test_a_model_that_cannot_be_downloaded(monkeypatch):
    def fail(*_, **__):
        raise ConnectionError("the server is down")

    monkeypatch.setattr("huggingface_hub.snapshot_download", fail)
    with refused(
        "owner/net: No such file or directory, and it cannot be downloaded from the hub: the"
    ):
        occ.compile("owner/net")


def test_a_mistyped_path_is_no_name_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    assert not any(map(format_of, ["models/net", "a/net.onxx", "a/b/c", "/a", "../a", "."]))
    assert format_of("Qwen/Qwen2.5-0.5B") == format_of("gpt2") == "hub"
    assert stem_of(Path("Qwen/Qwen2.5-0.5B")) == "Qwen2.5-0.5B"
