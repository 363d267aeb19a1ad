"""A compile to files: where each goes, and how they all replace the previous ones at once."""

import os
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from occ.driver import emit
from occ.driver.depfile import make_rule
from occ.driver.dump_folder import FAILED, DumpWriter, dump_files
from occ.driver.isolation import Breakdown, DiskFull, run_isolated
from occ.driver.pipeline import Pipeline, Position
from occ.driver.progress import Dumped, Event, Listener, ignore, reported
from occ.driver.source import Choices, Loaded, files_read, load_source
from occ.driver.stages import run_stages
from occ.driver.staging import check_destination, publish, scratch_for
from occ.errors import OccError, UsageError
from occ.ir.program import Program
from occ.targets import TargetArch

_SUFFIXES = (".so", ".dylib", ".o", ".a", ".s", ".ll", ".mlir")


@dataclass(frozen=True)
class Request:
    source: Any
    output: Path | None  # by default a shared library in the current folder, named after the source
    targets: Sequence[TargetArch]  # none for the default; several for a multi-level library
    pipeline: Pipeline | None
    choices: Choices = field(default_factory=Choices)
    name: str | None = None
    dumps: bool = True
    dump_dir: Path | None = None
    dump_passes: bool = False
    stop_after: str | None = None
    time_passes: bool = False
    external_weights: bool = False
    depfile: Path | None = None

    @property
    def source_path(self) -> Path | None:
        return Path(self.source) if isinstance(self.source, str | os.PathLike) else None

    @property
    def output_folder(self) -> Path:
        return self.output.parent if self.output else Path()

    @property
    def stem(self) -> str:
        return (self.output or Path(self.source)).stem

    @property
    def dump_folder(self) -> Path:
        return self.dump_dir or self.output_folder / f"{self.stem}.steps"

    @property
    def writes_mlir(self) -> bool:
        return self.output is not None and self.output.suffix.lower() == ".mlir"


@dataclass(frozen=True)
class Report:
    target: str
    kernels: int
    weight_bytes: int
    arena_bytes: int | None  # None if the compile stopped before planning memory
    run_time_buffers: int  # for tensors with symbolic sizes, which are outside the arena
    files: tuple[Path, ...] = ()


@dataclass(frozen=True)
class _Scratch:
    outputs: Path
    dumps: Path | None
    depfile: Path | None
    temporary: Path


def build(request: Request, listener: Listener = ignore) -> Report:
    _check(request)
    dumped: list[Path] = []

    def listen(event: Event) -> None:
        if isinstance(event, Dumped):
            dumped.append(event.path)
        listener(event)

    with ExitStack() as stack:
        scratch = _Scratch(
            stack.enter_context(scratch_for(request.output_folder)),
            stack.enter_context(scratch_for(request.dump_folder)) if request.dumps else None,
            stack.enter_context(scratch_for(request.depfile.parent)) if request.depfile else None,
            stack.enter_context(scratch_for(request.output_folder)),
        )
        subject = str(request.source_path or "the model")
        try:
            report, stale = run_isolated(lambda to: _compile(request, scratch, to), listen, subject)
        except DiskFull as error:
            raise OccError(f"{request.output or request.stem}: cannot write: {error}") from None
        except Breakdown as error:
            error.hint = _keep_reproducer(request, [p for p in dumped if p.parent == scratch.dumps])
            raise
        moves = _moves(scratch.outputs, request.output_folder)
        if scratch.dumps:
            moves |= _moves(scratch.dumps, request.dump_folder)
        if request.depfile and scratch.depfile:
            moves |= _moves(scratch.depfile, request.depfile.parent)
        # The output goes last, since make judges the whole compile by it.
        publish(dict(sorted(moves.items(), key=lambda move: move[1] == request.output)), stale)
    failed = request.dump_folder / FAILED
    if request.dumps and failed.is_dir() and not any(failed.iterdir()):
        failed.rmdir()
    return replace(report, files=tuple(moves.values()))


def _check(request: Request) -> None:
    output, source = request.output, request.source_path
    if output and output.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"{output}: the output's suffix must be one of {', '.join(_SUFFIXES)}")
    if request.stop_after and not request.writes_mlir and not request.dumps:
        raise UsageError("--stop-after with --no-dumps would write nothing", "-o FILE.mlir")
    if len(request.targets) > 1 and (request.stop_after or request.writes_mlir):
        raise UsageError("a dump is for one target, and --target names several")
    if len(request.targets) > 1 and any(target.gpu for target in request.targets):
        raise UsageError("a library for a GPU has one target, and --target names several")
    if request.depfile and output and request.depfile.resolve() == output.resolve():
        raise UsageError(f"{output}: is both the output and the depfile")
    for path in filter(None, (output, request.depfile)):
        check_destination(path)
        if source and source.exists() and path.exists() and path.samefile(source):
            raise UsageError(f"{path}: the output would overwrite the input")
    if request.dumps and request.dump_folder.exists() and not request.dump_folder.is_dir():
        raise OccError(f"{request.dump_folder}: cannot write the dumps: it is not a folder")


def _compile(request: Request, scratch: _Scratch, listener: Listener) -> tuple[Report, list[Path]]:
    """Runs in the child process. Returns the report, and the dumps that are now out of date."""
    tempfile.tempdir = str(scratch.temporary)  # which the parent removes, however this ends
    with reported(listener, "import"):
        loaded = _load(request, next(iter(request.targets), None))
    program = loaded.program
    name = request.output.name if request.output else request.stem + program.target.library_suffix
    writes_code = not request.stop_after and not request.writes_mlir
    targets = request.targets or [program.target]
    if writes_code:
        emit.check_output(request.output_folder / name, targets, request.name)

    # These have no dumps, so they go first: a failure in one must not blame the main target's.
    others = [_lower(request, target, listener) for target in targets[1:] if writes_code]
    dumps, stale = None, []
    if scratch.dumps:
        dumps = DumpWriter(loaded, scratch.dumps, listener, request.dump_passes)
        if loaded.weights and _resumes_in_place(request, loaded):
            dumps.share(loaded.weights)
        stale = _stale_dumps(request, loaded)
        if not loaded.is_resumed:
            dumps.after_import()
    separately = request.dump_passes or request.time_passes
    end = run_stages(loaded, request.stop_after, listener, dumps, separately)

    if request.writes_mlir:
        with reported(listener, "write"):
            DumpWriter(loaded, scratch.outputs, listener).write(name, end)
    elif writes_code:
        programs = [program, *others]
        with reported(listener, "codegen"):
            emit.write_code(
                programs, scratch.outputs / name, request.name, request.external_weights
            )
    if request.depfile and scratch.depfile:
        rule = make_rule(request.output_folder / name, _dependencies(request, loaded))
        (scratch.depfile / request.depfile.name).write_bytes(os.fsencode(rule))
    weights = program.snapshot()[1]
    used = program.plan.weights if program.plan else weights
    weight_bytes = sum(weights[name].nbytes for name in used)
    memory = (program.plan.arena_bytes, program.plan.slots) if program.plan else (None, 0)
    names = ",".join(target.gpu.name if target.gpu else target.name for target in targets)
    return Report(names, program.kernels, weight_bytes, *memory), stale


def _load(request: Request, target: TargetArch | None) -> Loaded:
    return load_source(request.source, target, request.pipeline, request.choices)


def _lower(request: Request, target: TargetArch, listener: Listener) -> Program:
    with reported(listener, "import"):
        loaded = _load(request, target)
    run_stages(loaded, listener=listener, separately=request.time_passes)
    return loaded.program


def _dependencies(request: Request, loaded: Loaded) -> list[Path]:
    others = [loaded.weights.path if loaded.weights else None, loaded.pipeline.path]
    return [*files_read(Path(request.source)), *filter(None, others)]


def _resumes_in_place(request: Request, loaded: Loaded) -> bool:
    folder = Path(request.source).parent if loaded.is_resumed else None
    return folder is not None and folder.resolve() == request.dump_folder.resolve()


def _stale_dumps(request: Request, loaded: Loaded) -> list[Path]:
    """All of an earlier compile's dumps, except those that this one continues."""
    after: Position | None = loaded.position if _resumes_in_place(request, loaded) else None
    folder, prefix = request.dump_folder, loaded.dump_prefix
    stale = dump_files(folder, after, prefix) + dump_files(folder / FAILED, prefix=prefix)
    inputs = [request.source_path, loaded.weights.path if loaded.weights else None]
    return [path for path in stale if not any(read and path.samefile(read) for read in inputs)]


def _keep_reproducer(request: Request, dumped: list[Path]) -> str | None:
    """Keeps a failed compile's dumps apart from the last good one's, and says how to use them."""
    if not dumped:
        if not request.dumps:
            return "compile with dumps, to get a file that reproduces this"
        return f"report it with {request.source_path or 'the model'}, which reproduces this"
    folder = request.dump_folder / FAILED
    source = request.source_path
    stale = [path for path in dump_files(folder) if not (source and source.parent.samefile(folder))]
    publish(_moves(dumped[-1].parent, folder), stale)
    return f"occ compile {shlex.quote(str(folder / dumped[-1].name))} -v  (which reproduces this)"


def _moves(scratch: Path, folder: Path) -> dict[Path, Path]:
    return {path: folder / path.name for path in sorted(scratch.iterdir()) if path.is_file()}
