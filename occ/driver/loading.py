"""Tells what kind of model a source is, and hands it to its frontend."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from occ.driver import air
from occ.driver.dumps.dump import read_dump
from occ.driver.dumps.text import is_dump
from occ.driver.dumps.weights_file import WeightsFile
from occ.driver.frameworks import framework_of
from occ.driver.pipelines.pipeline import Pipeline, Position, load_pipeline
from occ.errors import OccError, UsageError
from occ.ir.program import Program
from occ.targets import TargetArch

ONNX_SUFFIXES = (".onnx", ".onnxtxt")
_MLIR_SUFFIXES = (".mlir", ".mlirbc")
_EXPORTED_SUFFIX = ".pt2"
_SUFFIXES = (*ONNX_SUFFIXES, *_MLIR_SUFFIXES, _EXPORTED_SUFFIX)
_BYTECODE_MAGIC = b"ML\xefR"
_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".bin")


@dataclass(frozen=True)
class Choices:
    """What the user has settled about a model. A dump has settled them all already."""

    shapes: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    dims: Mapping[str, int] = field(default_factory=dict)
    entry: str | None = None
    precision: str | None = None
    examples: Any = None  # the arguments to trace a Python function with


@dataclass(frozen=True)
class Text:
    """MLIR that has been read already, which is bytecode if it is bytes. `path` is for messages."""

    text: str | bytes
    path: Path


@dataclass(frozen=True)
class Loaded:
    """A program, and where in which pipeline it stands."""

    program: Program
    pipeline: Pipeline
    position: Position = field(default_factory=Position)
    weights: WeightsFile | None = None
    is_resumed: bool = False

    @property
    def dump_prefix(self) -> str:
        return air.dump_prefix(self.program)


def load_source(
    source: Any, target: TargetArch | None, pipeline: Pipeline | None, choices: Choices
) -> Loaded:
    """With no target or pipeline, a dump keeps its own, and a model gets the defaults."""
    if choices.precision not in (None, "f32", "bf16"):
        raise UsageError(f"unknown precision '{choices.precision}'", "f32 or bf16")
    if isinstance(source, str | os.PathLike):
        source = _open(Path(source))
    if isinstance(source, Text) and isinstance(source.text, str) and is_dump(source.text):
        if choices.shapes or choices.dims:
            raise UsageError(
                f"{source.path}: a dump's shapes are settled",
                "give --shape and --dim when compiling the model",
            )
        dump = read_dump(source.text, source.path, target, pipeline)
        if choices.precision not in (None, dump.program.precision):
            raise UsageError(
                f"{source.path}: this dump's precision is {dump.program.precision}",
                "give --precision when compiling the model",
            )
        pipeline = air.resumed_pipeline(dump)
        return Loaded(dump.program, pipeline, dump.position, dump.weights, is_resumed=True)
    target = target or TargetArch.detect_host()
    if isinstance(source, Text) and isinstance(source.text, str) and air.has_gpu_code(source.text):
        program = air.load(source.text, source.path, target, choices)
        return Loaded(program, air.pipeline_for(target, pipeline))
    air.refuse_gpu(target, pipeline)
    program = _import(source, target, choices)
    program.precision = choices.precision or "f32"
    return Loaded(program, pipeline or load_pipeline("default"))


def needs_framework(source: Any, examples: Any) -> bool:
    """Whether importing `source` runs PyTorch or JAX."""
    is_path = isinstance(source, str | os.PathLike)
    return _is_exported(Path(source)) if is_path else framework_of(source, examples) is not None


def check_model_file(path: Path) -> None:
    """Refuses the files that people mistake for a model."""
    if path.is_dir():
        models = sorted(path.glob("*.onnx")) or sorted(path.glob("onnx/*.onnx"))
        raise OccError(f"{path}: is a folder, not a model", str(models[0]) if models else None)
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise OccError(f"{path}: {error.strerror}") from None
    if not start:
        raise OccError(f"{path}: the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise OccError(f"{path}: is a Git LFS pointer, not the model itself", "git lfs pull")
    is_archive = start.startswith(b"PK\3\4") and not _is_exported(path)
    if path.suffix.lower() in _PICKLE_SUFFIXES or is_archive or start.startswith(b"\x80"):
        raise OccError(
            f"{path}: looks like a pickle or a checkpoint, which occ does not open",
            "load it in Python, and save a .pt2 with torch.export.save, or use torch.onnx.export",
        )
    if path.suffix.lower() not in _SUFFIXES:
        raise OccError(f"{path}: occ reads {', '.join(_SUFFIXES)} files, told apart by suffix")


def decode(data: bytes, path: Path) -> Text:
    if data.startswith(_BYTECODE_MAGIC):
        return Text(data, path)
    try:
        return Text(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read(), path)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OccError(f"{path}:{line}: the file is not text in UTF-8") from None


def _open(path: Path) -> Path | Text:
    check_model_file(path)
    return decode(path.read_bytes(), path) if path.suffix.lower() in _MLIR_SUFFIXES else path


def _is_exported(path: Path) -> bool:
    return path.suffix.lower() == _EXPORTED_SUFFIX


def _import(source: Any, target: TargetArch, choices: Choices) -> Program:
    if isinstance(source, Program):
        return source
    if isinstance(source, Text):
        from occ.frontends.mlir import MLIRFrontend

        return MLIRFrontend().load(
            source.text, source.path, target, choices.shapes, choices.dims, choices.entry
        )
    if choices.entry:
        raise UsageError("--entry picks a function of an MLIR file, and this model is not one")
    framework = framework_of(source, choices.examples)
    if framework == "torch" or (isinstance(source, Path) and _is_exported(source)):
        from occ.frontends.pytorch import PyTorchFrontend

        return PyTorchFrontend().load(
            source, target, choices.shapes, choices.dims, choices.examples
        )
    if framework == "jax":
        from occ.frontends.jax import JAXFrontend

        return JAXFrontend().load(source, target, choices.shapes, choices.dims, choices.examples)

    import onnx

    from occ.frontends.onnx import ONNXFrontend

    if not isinstance(source, Path | onnx.ModelProto):
        raise UsageError(
            f"cannot compile a {type(source).__name__}",
            "a path, an onnx.ModelProto, a PyTorch module or a JAX function",
        )
    return ONNXFrontend().load(source, target, choices.shapes, choices.dims)
