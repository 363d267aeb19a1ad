"""What `run`, `bench` and `verify` share: a model to run, and inputs for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from occ.cli import console, options
from occ.driver.signals import stopping_at_once
from occ.errors import OccError, UsageError

if TYPE_CHECKING:
    from occ.abi.signature import Signature
    from occ.analysis.arrays import Arrays
    from occ.driver.pipelines.pipeline import Pipeline
    from occ.frontends.common.protocol import Choices
    from occ.runtime.model import Model
    from occ.targets import TargetArch

_OPTIONS = (
    click.argument("source", metavar="MODEL", type=options.PATH),
    click.option(
        "-i",
        "--input",
        "input_files",
        multiple=True,
        metavar="[NAME=]FILE",
        help="An .npz of named inputs, or an .npy of one. Repeatable.  [default: random inputs]",
    ),
    click.option(
        "--seed", type=click.IntRange(0), default=0, metavar="N", help="Seed of the random inputs."
    ),
    options.shape,
    options.dim,
    click.option(
        "--threads", type=click.IntRange(0, 1024), metavar="N", help="[default: every core allowed]"
    ),
    options.target,
    options.device,
    options.pipeline,
    options.level,
    options.precision,
    options.quantize,
    options.entry,
    options.state,
    options.tuning,
    options.verbose,
)


@dataclass(frozen=True)
class Subject:
    source: Path
    input_files: tuple[str, ...]
    seed: int
    shapes: dict[str, tuple[int, ...]]
    dims: dict[str, int]
    threads: int | None
    target: str | None
    device: str | None
    pipeline: str | None
    level: str | None
    precision: str | None
    quantize: str | None
    entry: str | None
    state: tuple[str, ...]
    tuning: Path | None
    verbose: bool
    beside_outputs: Path | None = None  # a file of saved outputs, which may hold the inputs too

    def choices(self) -> Choices:
        from occ.frontends.common.protocol import Choices

        rounding = self.precision, self.quantize
        return Choices(
            self.shapes, self.dims, self.entry, *rounding, state=self.state, tuning=self.tuning
        )

    def compile_target(self) -> TargetArch:
        from occ.targets import TargetArch

        host, target = TargetArch.detect_host(), TargetArch.named(self.target or "host")
        if self.target and ":" not in self.target and target.gpu:
            return host.with_gpu(target.gpu.name)
        if (target.arch, target.os) != (host.arch, host.os):
            raise UsageError(f"code for {self.target} cannot run here, on {host.spelling}")
        if self.device not in (None, "cpu") and not self.target:
            return TargetArch.named(f"host:{self.device}-only")
        return target

    def chosen_pipeline(self) -> Pipeline | None:
        from occ.driver.pipelines.pipeline import load_pipeline

        name = options.choose_pipeline(self.pipeline, self.level)
        return load_pipeline(name) if name else None

    def open(self) -> tuple[Model, Arrays]:
        """Loads a library as it is, and compiles anything else to one first."""
        from occ.abi.sizes import given_sizes
        from occ.runtime.library import CPURuntimeExecutor

        if is_compiled(self.source):
            chosen = self.precision or self.quantize or self.entry or self.state or self.tuning
            if self.target or self.pipeline or self.level or chosen:
                raise UsageError(
                    f"{self.source}: is compiled already, so it takes no compile options"
                )
            model = CPURuntimeExecutor(self.source, self.threads, self.device)
            sizes = given_sizes(model.signature.inputs, self.shapes, self.dims)
            return model, self.inputs(model.signature, sizes)

        from occ.cli.progress import showing_progress
        from occ.driver.build.build import Request, build
        from occ.driver.staging import temporary_folder

        target = self.compile_target()
        with (
            temporary_folder() as folder,
            showing_progress(quiet=False, verbose=self.verbose) as listener,
        ):
            request = Request(
                self.source,
                library := folder / f"model{target.library_suffix}",
                targets=[target],
                pipeline=self.chosen_pipeline(),
                choices=self.choices(),
                dumps=False,
                time_passes=self.verbose,
            )
            report = build(request, listener)
            for note in *report.notes, *console.placements(report.on_cpu, report.devices, 8):
                console.note(note)
            model = CPURuntimeExecutor(library, self.threads, self.device)
        return model, self.inputs(model.signature, {})

    def inputs(self, signature: Signature, sizes: Mapping[str, int]) -> Arrays:
        from occ.analysis.arrays import read_arrays, read_inputs
        from occ.analysis.seeded import seeded_inputs

        if self.input_files:
            return read_inputs(self.input_files, signature)
        saved = read_arrays(self.beside_outputs, signature.inputs) if self.beside_outputs else {}
        if all(spec.name in saved for spec in signature.inputs):
            return {spec.name: saved[spec.name] for spec in signature.inputs}
        ones = [f"{symbol}=1" for symbol in signature.symbols if symbol not in sizes]
        assumed = f" and {', '.join(ones)} (see --dim)" if ones else ""
        if signature.inputs:
            console.note(f"random inputs, with seed {self.seed}{assumed}")
        return seeded_inputs(signature, sizes, self.seed)

    def check_not_read(self, path: Path, signature: Signature) -> None:
        """Refuses to write one of the files that the model or its inputs came from."""
        from occ.analysis.arrays import input_paths
        from occ.driver.staging import check_not_read

        if not path.exists():
            return
        if is_compiled(self.source):
            library = self.source.resolve()
            read = [self.source, library.with_name(f"{library.name}.weights")]
        else:
            from occ.driver.build.files_read import files_read

            read = files_read(self.source, self.chosen_pipeline(), self.tuning)
        check_not_read(path, [*read, *input_paths(self.input_files, signature)])

    def run(self, model: Model, inputs: Arrays) -> Arrays:
        try:
            with stopping_at_once():
                return (model.context() if model.state else model).run(inputs)
        except OccError as error:
            raise OccError(f"{self.source}: {error.message}", error.hint) from None


def takes_subject(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the shared options to a command, which gets them as one `Subject`."""

    @wraps(command)
    def gathered(**values: Any) -> None:
        command(Subject(*(values.pop(field.name) for field in fields(Subject)[:-1])), **values)

    decorated: Callable[..., None] = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def is_compiled(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        binary = file.read(4) in (b"\x7fELF", b"\xcf\xfa\xed\xfe")
    return binary or path.suffix.lower() in (".so", ".dylib", ".o")
