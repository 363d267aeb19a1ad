"""Times compiled language models against llama.cpp and ONNX Runtime GenAI, in tokens per second.

Each MODEL is a library of occ's, a .gguf file for llama.cpp, or a folder from GenAI's builder. All
read the same prompt, and then the same tokens one at a time.
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import harness

Feed = Callable[[list[int], int], object]  # more tokens, and how many came before them


def occ_engine(path: Path, length: int, threads: int) -> Feed:
    import occ

    model = occ.load(path, threads)
    context, has_mask = model.context(), len(model.signature.inputs) > 1

    def feed(tokens: list[int], past: int) -> object:
        mask = {"attention_mask": np.ones((1, past + len(tokens)), np.int64)} if has_mask else {}
        context.rewind(past)
        return context.run({"input_ids": np.array([tokens]), **mask})

    return feed


def llama_engine(path: Path, length: int, threads: int) -> Feed:
    from llama_cpp import Llama

    cores = {"n_threads": threads, "n_threads_batch": threads}
    model = Llama(str(path), n_ctx=length, flash_attn=True, verbose=False, **cores)

    def feed(tokens: list[int], past: int) -> object:
        model.n_tokens = past
        return model.eval(tokens)

    return feed


def genai_engine(path: Path, length: int, threads: int) -> Feed:
    import json

    import onnxruntime_genai as genai

    config = genai.Config(str(path))
    config.overlay(
        json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}})
    )
    parameters = genai.GeneratorParams(model := genai.Model(config))
    parameters.set_search_options(max_length=length)
    generator = genai.Generator(model, parameters)

    def feed(tokens: list[int], past: int) -> object:
        if not past:
            generator.rewind_to(0)
        generator.append_tokens(tokens)
        return generator.get_logits()

    return feed


def rates(path: Path, prompt: int, steps: int, threads: int) -> tuple[float, float]:
    engine = (
        genai_engine if path.is_dir() else llama_engine if path.suffix == ".gguf" else occ_engine
    )
    feed = engine(path, prompt + steps + 1, threads)
    tokens = np.random.default_rng(0).integers(100, 9000, prompt + steps).tolist()
    feed(tokens[:8], 0)
    marks, starts = [time.perf_counter()], [0, *range(prompt, len(tokens))]
    for start, end in zip(starts, [*starts[1:], len(tokens)]):
        feed(tokens[start:end], start)
        marks.append(time.perf_counter())
    first, *others = np.diff(marks)
    return prompt / first, 1 / statistics.median(others)


def main() -> None:
    parser = harness.parser(__doc__, rounds=3)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL")
    parser.add_argument("--prompt", type=int, default=256)
    parser.add_argument("--steps", type=int, default=64)
    options = parser.parse_args()
    sizes = options.prompt, options.steps, options.threads
    rounds = [
        [harness.in_fresh_process(rates, path, *sizes) for path in options.models]
        for _ in range(options.rounds)
    ]
    print(f"{harness.machine()}, threads: {options.threads}\n")
    table = harness.Table("model", "prompt", "decoding")
    for path, found in zip(options.models, np.median(rounds, 0)):
        table.add(path.name, *(f"{rate:.1f}" for rate in found))


if __name__ == "__main__":
    main()
