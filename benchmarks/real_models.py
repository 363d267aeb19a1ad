"""Checks occ against ONNX Runtime on models whose shapes depend on their data or their history.

Needs huggingface_hub, and for distilgpt2 also torch, transformers and onnxscript.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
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
_FRAME, _BANDS = 1024, 80  # the spectrogram that vocoders are usually trained on
_DYNAMIC_RANGE = 80  # in decibels; anything further below the loudest band is silence
_KOKORO_RATE = 24_000

Measure = Callable[[np.ndarray, np.ndarray], float]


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


def log_mel(sound: np.ndarray, rate: int) -> np.ndarray:
    """The power in each band of each frame, in decibels."""
    frames = np.lib.stride_tricks.sliding_window_view(sound.ravel(), _FRAME)[:: _FRAME // 4]
    power = abs(np.fft.rfft(frames * np.hanning(_FRAME))) ** 2
    mels = np.log1p(np.fft.rfftfreq(_FRAME, 1 / rate) / 700)
    step = mels[-1] / (_BANDS + 1)
    triangles = np.maximum(1 - abs(mels[:, None] / step - np.arange(1, _BANDS + 1)), 0)
    return 10 * np.log10(power @ triangles + np.finfo(np.float32).tiny)


def mel_distance(sound: np.ndarray, reference: np.ndarray, rate: int) -> float:
    """The mean difference between the log-mel spectrograms. Like the ear, it ignores phase."""
    if sound.shape != reference.shape:
        raise harness.Failure(f"{sound.size} samples, not {reference.size}")
    got, expected = log_mel(sound, rate), log_mel(reference, rate)
    silence = expected.max() - _DYNAMIC_RANGE
    return float(abs(np.maximum(got, silence) - np.maximum(expected, silence)).mean())


def distances(
    ours: Run, model: Path, utterances: list[Arrays], measure: Measure
) -> tuple[float, float]:
    """How far occ is from ONNX Runtime, and how far that is from itself once it optimises."""
    runs = ours, session(model), session(model, optimised=False)
    errors = []
    for inputs in utterances:
        got, optimised, plain = (run(inputs)[0] for run in runs)
        errors.append([measure(x, plain) for x in (got, optimised)])
    error, own_error = np.max(errors, 0)
    return error, own_error


def with_exact_spectrum(model: Path, path: Path) -> Path:
    """Kokoro, with ONNX Runtime's rounding cleared from the two bins of its STFT that are real.

    The model takes the phase of those bins, which is pi or -pi by the sign of that rounding.
    """
    proto = onnx.load(model)
    nodes = proto.graph.node
    position, stft = next((k, node) for k, node in enumerate(nodes) if node.op_type == "STFT")
    (window,) = (x for x in proto.graph.initializer if x.name == stft.input[2])
    mask = np.ones((window.dims[0] // 2 + 1, 2), np.float32)
    mask[[0, -1], 1] = 0
    proto.graph.initializer.append(onnx.numpy_helper.from_array(mask, "parts_that_exist"))
    product = onnx.helper.make_node("Mul", ["rounded_spectrum", "parts_that_exist"], stft.output)
    stft.output[0] = product.input[0]
    nodes.insert(position + 1, product)
    onnx.save(proto, path)
    return path


def kokoro(folder: Path, _: Path) -> tuple[harness.Cost, str]:
    """Its samples cannot be compared: it takes the phase of bins that hold only rounding noise."""
    rng = np.random.default_rng(0)
    utterances = [
        {
            "input_ids": np.pad(rng.integers(43, 69, (1, length)), ((0, 0), (1, 1))),
            "style": rng.standard_normal((1, 256), np.float32) / 8,
            "speed": np.float32([speed]),
        }
        for length, speed in ((6, 1), (21, 1.2))
    ]
    model = Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    (ours, cost), measure = compiled(model, folder), partial(mel_distance, rate=_KOKORO_RATE)
    exact = with_exact_spectrum(model, folder / "exact.onnx")
    distance, own = distances(ours, exact, utterances, measure)
    published, _ = distances(ours, model, utterances, measure)
    summary = (
        f"log-mel distance {distance:.2f} dB; ONNX Runtime's own {own:.2f} dB;"
        f" {published:.2f} dB with its rounding left in the real bins"
    )
    if not distance <= _SLACK * own:
        raise harness.Failure(summary)
    return cost, summary


def piper(folder: Path, _: Path) -> tuple[harness.Cost, str]:
    rng, no_noise = np.random.default_rng(0), np.float32([0, 1, 0])
    utterances = [
        {"input": rng.integers(3, 60, (1, n)), "input_lengths": np.array([n]), "scales": no_noise}
        for n in (3, 40)
    ]
    model = Path(hf_hub_download("rhasspy/piper-voices", _PIPER))
    ours, cost = compiled(model, folder)
    error, own = distances(ours, model, utterances, lambda x, y: compare("", x, y, None).error)
    summary = f"error {error:.1e}; ONNX Runtime's own {own:.1e}"
    if not error <= max(_SLACK * own, 1e-4):
        raise harness.Failure(summary)
    return cost, summary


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
