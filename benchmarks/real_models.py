"""Checks occ against ONNX Runtime on models whose shapes depend on their data or their history.

Needs huggingface_hub, and for distilgpt2 also torch, transformers and onnxscript.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import occ
from benchmarks import harness
from benchmarks.engines import Arrays, Run
from occ.analysis.compare import compare

_NEW_TOKENS = 32
_PROMPT = "A compiler for neural networks should"
_DISTILGPT2 = "distilbert/distilgpt2"
_PIPER = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_SLACK = 2  # two roundings of one sum are about, not exactly, as far apart as two others


def compiled(model: Path, folder: Path) -> tuple[Run, harness.Cost]:
    cost = harness.compile_model(model, folder / "model.so", {})
    library = occ.load(folder / "model.so")
    return lambda inputs: list(library.run(inputs).values()), cost


def session(model: Path, optimised: bool = True) -> Run:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    loaded = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda inputs: loaded.run(None, inputs)


def speech(model: Path, folder: Path, utterances: list[Arrays]) -> tuple[harness.Cost, str]:
    """The measure is ONNX Runtime's own disagreement, with its optimisations on and off."""
    ours, cost = compiled(model, folder)
    runs = ours, session(model), session(model, optimised=False)
    errors = []
    for inputs in utterances:
        got, optimised, plain = (run(inputs)[0] for run in runs)
        errors.append([compare("", x, plain, None).error for x in (got, optimised)])
    error, own_error = np.max(errors, 0)
    summary = f"error {error:.1e}; ONNX Runtime's own {own_error:.1e}"
    if error > max(_SLACK * own_error, 1e-4):
        raise harness.Failure(summary)
    return cost, summary


def kokoro(folder: Path, _: Path) -> tuple[harness.Cost, str]:
    rng = np.random.default_rng(0)
    utterances = [
        {
            "input_ids": np.pad(rng.integers(43, 69, (1, length)), ((0, 0), (1, 1))),
            "style": rng.standard_normal((1, 256), np.float32) / 8,
            "speed": np.float32([speed]),
        }
        for length, speed in ((6, 1), (21, 1.2))
    ]
    model = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    return speech(Path(model), folder, utterances)


def piper(folder: Path, _: Path) -> tuple[harness.Cost, str]:
    rng, no_noise = np.random.default_rng(0), np.float32([0, 1, 0])
    utterances = [
        {"input": rng.integers(3, 60, (1, n)), "input_lengths": np.array([n]), "scales": no_noise}
        for n in (3, 40)
    ]
    return speech(Path(hf_hub_download("rhasspy/piper-voices", _PIPER)), folder, utterances)


def export_with_cache(path: Path) -> None:
    """The cache is one tensor: (layer, key or value, batch, head, position, feature)."""
    import torch
    import transformers

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = transformers.GPT2LMHeadModel.from_pretrained(_DISTILGPT2)

        def forward(self, tokens: torch.Tensor, past: torch.Tensor) -> tuple[torch.Tensor, ...]:
            cache = transformers.DynamicCache()
            for layer, (keys, values) in enumerate(past):
                cache.update(keys, values, layer)
            logits = self.model(tokens, past_key_values=cache, use_cache=True).logits
            return logits, torch.stack([torch.stack([x.keys, x.values]) for x in cache.layers])

    path.parent.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        Step().eval(),
        (torch.ones(1, 3, dtype=torch.int64), torch.zeros(6, 2, 1, 12, 5, 64)),
        path,
        input_names=["tokens", "past"],
        output_names=["logits", "present"],
        dynamic_shapes=({1: "length"}, {4: "past_length"}),
        verbose=False,
    )


def generate(step: Run, prompt: list[int]) -> list[int]:
    tokens, fed, cache = [], prompt, np.zeros((6, 2, 1, 12, 0, 64), np.float32)
    for _ in range(_NEW_TOKENS):
        logits, cache = step({"tokens": np.array([fed]), "past": cache})
        tokens += (fed := [int(logits[0, -1].argmax())])
    return tokens


def distilgpt2(folder: Path, models: Path) -> tuple[harness.Cost, str]:
    from tokenizers import Tokenizer

    if not (model := models / "distilgpt2_cached.onnx").exists():
        harness.in_fresh_process(export_with_cache, model)
    tokenizer = Tokenizer.from_file(hf_hub_download(_DISTILGPT2, "tokenizer.json"))
    ours, cost = compiled(model, folder)
    got, expected = (generate(run, tokenizer.encode(_PROMPT).ids) for run in (ours, session(model)))
    if got != expected:
        raise harness.Failure(f"{tokenizer.decode(got)!r}, not {tokenizer.decode(expected)!r}")
    return cost, f"the same {_NEW_TOKENS} tokens: {tokenizer.decode(got)!r}"


CHECKS: dict[str, Callable[[Path, Path], tuple[harness.Cost, str]]] = {
    check.__name__: check for check in (kokoro, piper, distilgpt2)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_models(parser, list(CHECKS))
    options = parser.parse_args()
    if unknown := set(options.names) - set(CHECKS):
        parser.error(f"no check is named {min(unknown)}")
    table = harness.Table("model", "compile s", "peak MB", "result")
    for name in options.names:
        with table.case(name) as folder:
            cost, summary = CHECKS[name](folder, options.models)
            table.add(name, f"{cost.seconds:.1f}", harness.megabytes(cost.peak_bytes), summary)
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
