"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from occ.cli import console
from occ.errors import UsageError

PATH = click.Path(path_type=Path, readable=False)
_LARGEST_SIZE = 2**63 - 1


def _assignments(option: str, example: str, parse: Callable[[str], Any]) -> Callable:
    def collect(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for text in texts:
            name, _equals, spelt = text.rpartition("=")
            try:
                value = parse(spelt)
            except ValueError:
                value = None
            if value is None or not name.strip():
                raise UsageError(f"cannot read {option} '{text}'", f"{option} {example}")
            if found.setdefault(name.strip(), value) != value:
                raise UsageError(f"{option} gives '{name}' two different values")
        return found

    return collect


def _parse_size(text: str) -> int:
    if not 0 <= int(text) <= _LARGEST_SIZE:
        raise ValueError(text)
    return int(text)


def _parse_shape(text: str) -> tuple[int, ...]:
    """`1x3x8`, or as Python prints it: `(1, 3, 8)`. A scalar's is empty."""
    text = text.strip("[](), ")
    return tuple(map(_parse_size, re.split("[xX,\N{MULTIPLICATION SIGN}]", text))) if text else ()


def _verbosity(_: click.Context, __: click.Parameter, verbose: bool) -> bool:
    if verbose:
        console.be_verbose()
    return verbose


def choose_target(target: str | None, gpu_arch: str | None, gpu_runtime: str | None) -> str | None:
    """Folds aircc's two GPU options into the target's spelling."""
    from occ.targets import TargetArch
    from occ.targets.gpus import DEFAULT_GPUS

    if not gpu_arch and not gpu_runtime:
        return target
    chosen = TargetArch.named(target or "gpu")
    if gpu_arch or not chosen.gpu or (target or "gpu").lower() == "gpu":
        chosen = chosen.with_gpu(gpu_arch or DEFAULT_GPUS[gpu_runtime or ""])
    if chosen.gpu and gpu_runtime not in (None, chosen.gpu.runtime):
        raise UsageError(
            f"{chosen.gpu.name} is launched through {chosen.gpu.runtime}, not {gpu_runtime}",
            f"--gpu-runtime {chosen.gpu.runtime}",
        )
    return chosen.spelling


def complete_target(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    """The last of several targets, or the last of one's modifiers."""
    from occ.targets import tables
    from occ.targets.gpus import GPUS
    from occ.targets.target_arch import APPLE_DEVICES

    start = typed[: max(typed.rfind(","), typed.rfind(":")) + 1]
    first = ("linux", "macos", *APPLE_DEVICES) if start.endswith(":") else ("host", *tables.cpus())
    return [start + name for name in (*first, *GPUS) if (start + name).startswith(typed)]


def choose_pipeline(pipeline: str | None, level: str | None) -> str | None:
    if pipeline and level:
        raise UsageError(f"-O{level} and --pipeline each choose a pipeline: give only one")
    return {"0": "plain", "2": "default"}[level] if level else pipeline


shape = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="INPUT=1x3x224x224",
    callback=_assignments("--shape", "INPUT=1x3x224x224", _parse_shape),
    help="Fix an input's shape. Repeatable.",
)
dim = click.option(
    "--dim",
    "dims",
    multiple=True,
    metavar="NAME=SIZE",
    callback=_assignments("--dim", "batch=1", _parse_size),
    help="Fix a symbolic dimension. Repeatable.",
)
target = click.option(
    "--target",
    metavar="NAME",
    shell_complete=complete_target,
    help="A CPU or a GPU: see `occ targets`.  [default: host]",
)
tuning = click.option(
    "--tuning", type=PATH, metavar="FILE", help="Use the schedules that `occ tune` has found."
)
device = click.option(
    "--device",
    type=click.Choice(["cpu", "metal", "ane"], case_sensitive=False),
    help="Which of a Mac's devices.  [default: metal if the library and the machine have it]",
)
gpu_arch = click.option(
    "--gpu-arch", metavar="NAME", help="The GPU: see `occ targets`.  [default: gfx942]"
)
gpu_runtime = click.option(
    "--gpu-runtime",
    type=click.Choice(["HIP", "CUDA", "Vulkan"], case_sensitive=False),
    help="The driver that launches the kernels.  [default: the GPU's own]",
)
pipeline = click.option(
    "--pipeline", metavar="NAME|FILE", help="See `occ pipelines`.  [default: default]"
)
level = click.option(
    "-O", "level", type=click.Choice(["0", "2"]), help="-O0 is plain loops; -O2 is the default."
)
precision = click.option(
    "--precision",
    type=click.Choice(["f32", "f16", "bf16"]),
    help="Round the operands of products to this; f32 forbids rounding.  [default: the model's]",
)
quantize = click.option(
    "--quantize",
    type=click.Choice(["f16", "bf16", "int8", "int4"]),
    help="Round the large weights to this.  [default: they keep the model's type]",
)
state = click.option(
    "--state",
    multiple=True,
    metavar="OUTPUT=INPUT",
    help="Keep these outputs in the context, as the next run's inputs. * matches any text.",
)
entry = click.option(
    "--entry", metavar="FUNCTION", help="The function of an MLIR file.  [default: main]"
)
verbose = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    callback=_verbosity,
    help="Show each pass's time, the commands run and tracebacks.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
