"""Compiles models from PyTorch, and compares them with the ONNX route and with PyTorch itself.

Each speedup is that of the library compiled from PyTorch, and the error is against eager mode.
The last two are over occ's own `torch.compile` back end: as it is by default, and with freezing.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import harness
from benchmarks.engines import OCC, Arrays, Engine, Run

MODELS = {
    "resnet50": ("ResNetForImageClassification", "microsoft/resnet-50"),
    "minilm": ("BertModel", "sentence-transformers/all-MiniLM-L6-v2"),
    "distilgpt2": ("GPT2LMHeadModel", "distilbert/distilgpt2"),
}
EAGER, INDUCTOR = "eager", "torch.compile"
_COMPILE_OPTIONS: dict[str, dict[str, Any]] = {
    INDUCTOR: {},
    "occ back end": {"backend": "occ"},
    "frozen back end": {"backend": "occ", "options": {"freezing": True}},
}
_TOLERANCE = 1e-4


def pretrained(name: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    architecture, repository = MODELS[name]
    # The ONNX file of the encoder has no pooler.
    options = {"add_pooling_layer": False} if architecture == "BertModel" else {}
    module = getattr(transformers, architecture).from_pretrained(repository, **options)
    module.config.use_cache = False
    return module.eval()


def _tensors(inputs: Arrays) -> dict[str, Any]:
    import torch

    return {name: torch.from_numpy(array) for name, array in inputs.items()}


@dataclass(frozen=True)
class PyTorch(Engine):
    """`path` is the model's name."""

    def load(self, examples: Arrays) -> Run:
        import torch

        torch.set_num_threads(self.threads)
        torch.set_grad_enabled(False)
        module = pretrained(str(self.path))
        forward = (
            module if self.name == EAGER else torch.compile(module, **_COMPILE_OPTIONS[self.name])
        )
        return lambda inputs: [y.numpy() for y in forward(**_tensors(inputs)).values()]


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _export_seconds(name: str, inputs: Arrays) -> float:
    import torch

    module = pretrained(name)
    return _seconds(lambda: torch.export.export(module, (), _tensors(inputs)))


def _compile_seconds(name: str, inputs: Arrays, library: Path) -> float:
    import occ

    module = pretrained(name)
    return _seconds(lambda: occ.CPUCompiler().compile(module, library, _tensors(inputs)))


def main() -> None:
    parser = harness.parser(__doc__, rounds=15)
    harness.add_models(parser, list(MODELS))
    options = parser.parse_args()
    table = harness.Table(
        *("model", "error", "torch.export s", "from PyTorch s", "from ONNX s", "ms"),
        *("over ONNX route", *(f"over {mode}" for mode in (EAGER, *_COMPILE_OPTIONS))),
    )
    for name in options.names:
        with table.case(name) as folder:
            if name not in MODELS:
                raise harness.Failure(f"the models are {', '.join(MODELS)}")
            onnx_file, inputs = harness.find_model(options.models, name)
            libraries = [folder / "from_pytorch.so", folder / "from_onnx.so"]
            seconds = [
                harness.in_fresh_process(_export_seconds, name, inputs),
                harness.in_fresh_process(_compile_seconds, name, inputs, libraries[0]),
                harness.compile_model(onnx_file, libraries[1], inputs, "--no-dumps").seconds,
            ]
            engines = [Engine(OCC, library, options.threads) for library in libraries]
            engines += [
                PyTorch(mode, Path(name), options.threads) for mode in (EAGER, *_COMPILE_OPTIONS)
            ]
            ours, *others = harness.race(engines, inputs, options.rounds)
            table.add(
                name,
                f"{ours.checked_against(others[1], _TOLERANCE):.0e}",
                *(f"{each:.1f}" for each in seconds),
                f"{ours.milliseconds:.2f}",
                *(f"{ours.speedup_over(other):.2f}" for other in others),
            )
    raise SystemExit(table.failed)


if __name__ == "__main__":
    main()
