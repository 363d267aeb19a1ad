"""CPUCompiler: a target and a pipeline, and the ways to put a model through them."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from occ.backend.cache import Cache
from occ.backend.jit import JITModel
from occ.driver.build.build import Report, Request, build
from occ.driver.dumps.dump import print_module
from occ.driver.isolation import run_isolated
from occ.driver.loading import idle_options, load_source
from occ.driver.lowering import lower
from occ.driver.pipelines.pipeline import load_pipeline
from occ.driver.pipelines.steps import check_steps, parse_steps, run_steps
from occ.driver.progress import Listener, ignore, reported
from occ.driver.stages import run_stages
from occ.errors import UsageError
from occ.frontends.common.protocol import Choices, ImportedProgram, Text
from occ.frontends.detection import format_of, framework_of
from occ.ir.program import MODEL
from occ.targets import TargetArch

PathLike = str | os.PathLike[str]


class CPUCompiler:
    """Without a target or a pipeline, a model gets the host and "default"; a dump keeps its own."""

    def __init__(
        self,
        target: TargetArch | str | None = None,
        pipeline: PathLike | None = None,
        *,
        precision: str | None = None,
        quantize: str | None = None,
        tuning: PathLike | None = None,
        cache: bool = True,
    ) -> None:
        self.tuning = None if tuning is None else Path(tuning)
        self.precision, self.quantize, self.cache = precision, quantize, cache
        self.target = TargetArch.named(target) if isinstance(target, str) else target
        self.pipeline = None if pipeline is None else load_pipeline(os.fspath(pipeline))

    def compile(
        self,
        source: Any,
        output: PathLike,
        example_inputs: Any = None,
        *,
        shapes: Mapping[str, Any] | None = None,
        dims: Mapping[str, int] | None = None,
        name: str | None = None,
        dump_dir: PathLike | None = None,
        state: str | Sequence[str] = (),
    ) -> Report:
        """Writes `output` and its header as `occ compile` does, and dumps if given a folder."""
        choices = self._choices(source, example_inputs, shapes, dims, state)
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        is_traced = format_of(source) in ("torch", "hub") or isinstance(source, Mapping)
        if is_traced or framework_of(source, example_inputs):
            # Before the build forks, which the frameworks' thread pools do not survive.
            is_whole = not (self.target and self.target.devices)
            target, pipeline = (
                self.target and self.target.parts[0],
                self.pipeline if is_whole else None,
            )
            source = load_source(source, target, pipeline, choices).program
        request = Request(
            source,
            Path(output),
            [self.target] if self.target else [],
            self.pipeline,
            choices,
            name=name,
            dumps=dump_dir is not None,
            dump_dir=None if dump_dir is None else Path(dump_dir),
            cache=self.cache,
            imported_from=path,
        )
        with warnings.catch_warnings():
            # JAX warns of every fork, and this one's child never calls it.
            warnings.filterwarnings("ignore", r"os\.fork\(\) was called", RuntimeWarning)
            report = build(request)
        for note in (*report.kept, *report.notes):
            logging.getLogger("occ").warning("%s", note)
        return report

    def jit(
        self,
        source: Any,
        example_inputs: Any = None,
        *,
        shapes: Mapping[str, Any] | None = None,
        dims: Mapping[str, int] | None = None,
        threads: int | None = None,
        state: str | Sequence[str] = (),
    ) -> JITModel:
        """Compiles in this process, and writes no files."""
        host = TargetArch.detect_host()
        target = self.target or host
        if (target.arch, target.os) != (host.arch, host.os):
            raise UsageError(f"code for {target.spelling} cannot run here, on {host.spelling}")
        choices = self._choices(source, example_inputs, shapes, dims, state)
        loaded = load_source(source, target, self.pipeline, choices)
        if loaded.program.target.gpu and loaded.program.kind != MODEL:
            raise UsageError(
                "a program for a GPU is not compiled just in time", "compile it, then occ.load"
            )
        cache = Cache(self.cache)
        model = JITModel.of(lower(loaded, cache), threads, cache)
        for note in idle_options(loaded):
            logging.getLogger("occ").warning("%s", note)
        if isinstance(loaded.program, ImportedProgram):
            model.nest_as(loaded.program.trees)
        return model

    def transform(
        self,
        source: Path | Text,
        choices: Choices,
        stage: str | None,
        passes: str,
        listener: Listener = ignore,
    ) -> str:
        """The IR after the pipeline has run to the end of `stage`, if any, and then `passes`."""
        steps = [step.found_in(Path()) for step in parse_steps(passes)]
        check_steps(steps, "--passes")

        def work(listener: Listener) -> str:
            loaded = load_source(source, self.target, self.pipeline, choices)
            if stage:
                run_stages(loaded, stage, listener, separately=True)
            for step in steps:
                with reported(listener, "--passes", step.name):
                    run_steps([step], loaded.program)
            with reported(listener, "print"):
                return print_module(loaded.program.module)

        return run_isolated(
            work, listener, str(source.path if isinstance(source, Text) else source)
        )

    def _choices(
        self,
        source: Any,
        examples: Any,
        shapes: Mapping[str, Any] | None,
        dims: Mapping[str, int] | None,
        state: str | Sequence[str],
    ) -> Choices:
        """A function is traced with its examples. For any other model they only give shapes."""
        rules = [state] if isinstance(state, str) else state
        choices = Choices(
            shapes or {},
            dims or {},
            None,
            self.precision,
            self.quantize,
            state=rules,
            tuning=self.tuning,
        )
        if isinstance(source, Mapping) or framework_of(source, examples):
            return replace(choices, examples=examples)
        if any(isinstance(size, str) for shape in choices.shapes.values() for size in shape):
            raise UsageError("only a function that is being traced takes names in its shapes")
        return replace(choices, shapes={**self._shapes_of(source, examples), **choices.shapes})

    def _shapes_of(self, source: Any, examples: Any) -> dict[str, Sequence[int]]:
        if examples is None:
            return {}
        if not isinstance(examples, Mapping):
            arrays = examples if isinstance(examples, list | tuple) else [examples]
            inputs = load_source(
                source, self.target, self.pipeline, Choices()
            ).program.signature.inputs
            if len(arrays) != len(inputs):
                raise UsageError(f"{len(arrays)} example inputs for a model with {len(inputs)}")
            examples = {spec.name: array for spec, array in zip(inputs, arrays)}
        return {name: np.shape(array) for name, array in examples.items()}
