"""A compile to files: where each goes, and how they all replace the previous ones at once."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from occ.abi.metadata import Placement
from occ.backend.artifact import Artifact
from occ.backend.cache import Cache
from occ.backend.toolchain import Toolchain
from occ.backend.wheel import earlier_wheels
from occ.driver.background import Background
from occ.driver.build import emit
from occ.driver.build.depfile import make_rule
from occ.driver.build.files_read import files_read
from occ.driver.build.install import install
from occ.driver.dumps.companions import companions_in, remove_empty_packages
from occ.driver.dumps.edits import Kept, location
from occ.driver.dumps.folder import FAILED, DumpWriter, dump_files
from occ.driver.isolation import Breakdown, DiskFull, run_isolated
from occ.driver.loading import Loaded, for_device, idle_options, load_source
from occ.driver.lowering import lower
from occ.driver.pipelines.pipeline import Pipeline, Position
from occ.driver.progress import Dumped, Event, Listener, ignore, reported
from occ.driver.stages import run_stages
from occ.driver.staging import check_destination, check_not_read, scratch_for
from occ.errors import OccError, UsageError
from occ.frontends.common.protocol import Choices
from occ.frontends.detection import stem_of
from occ.targets import TargetArch
from occ.targets.target_arch import APPLE_DEVICES

_SUFFIXES = (".so", ".dylib", ".whl", ".o", ".a", ".s", ".ll", ".mlir")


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
    cache: bool = True
    imported_from: Path | None = None  # the model's file, if `source` has been loaded from one

    @property
    def source_path(self) -> Path | None:
        return (
            Path(self.source) if isinstance(self.source, str | os.PathLike) else self.imported_from
        )

    @property
    def output_folder(self) -> Path:
        return self.output.parent if self.output else Path()

    @property
    def stem(self) -> str:
        return self.output.stem if self.output else stem_of(Path(self.source))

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
    kept: tuple[Kept, ...] = ()  # the user's edited dumps, which these files would have replaced
    derived_bytes: int = 0  # computed from the weights at run time, once for all contexts
    bytes_before_quantizing: int | None = None
    notes: tuple[str, ...] = ()  # of options that have changed nothing
    launches: int = 0  # places where a GPU's kernel is launched
    on_cpu: tuple[tuple[str, str], ...] = ()  # the nodes that a GPU leaves to the CPU, and why
    devices: Mapping[str, Placement] = field(default_factory=dict)  # a Mac's


@dataclass(frozen=True)
class _Scratch:
    outputs: Path
    dumps: Path | None
    depfile: Path | None


@dataclass(frozen=True)
class _Compiled:
    report: Report
    output: Path  # in the scratch folder
    read: list[Path]
    continues: Position | None  # the dump in the dump folder that the new ones follow on from
    dump_prefixes: list[str]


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
        )
        subject = str(request.source_path or "the model")
        try:
            done = run_isolated(
                partial(_compile, request, scratch), listen, subject, scratch.outputs
            )
        except DiskFull as error:
            raise OccError(f"{request.output or request.stem}: cannot write: {error}") from None
        except Breakdown as error:
            error.hint = _keep_reproducer(request, [p for p in dumped if p.parent == scratch.dumps])
            raise
        moves, stale = _moves(scratch.outputs, request.output_folder), []
        named = [done.output] if request.output else []
        if request.output and request.output.suffix.lower() == ".whl":
            stale += earlier_wheels(request.output)
        if scratch.dumps:
            moves |= _moves(scratch.dumps, request.dump_folder)
            for prefix in done.dump_prefixes:
                stale += dump_files(request.dump_folder, done.continues, prefix)
                stale += dump_files(request.dump_folder / FAILED, prefix=prefix)
            stale += [] if done.continues else companions_in(request.dump_folder)
        if request.depfile and scratch.depfile:
            moves |= _moves(scratch.depfile, request.depfile.parent)
            named.append(scratch.depfile / request.depfile.name)
        # The output goes last, since make judges the whole compile by it.
        moves = dict(sorted(moves.items(), key=lambda move: move[0] == done.output))
        kept = install(moves, stale, done.read, named, request.dump_folder)
    if request.dumps:
        remove_empty_packages(request.dump_folder)
    failed = request.dump_folder / FAILED
    if request.dumps and failed.is_dir() and not any(failed.iterdir()):
        failed.rmdir()
    return replace(done.report, files=tuple(moves.values()), kept=tuple(kept))


def _check(request: Request) -> None:
    output = request.output
    if output and output.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"{output}: the output's suffix must be one of {', '.join(_SUFFIXES)}")
    if request.stop_after and not request.writes_mlir and not request.dumps:
        raise UsageError("--stop-after with --no-dumps would write nothing", "-o FILE.mlir")
    if len(request.targets) > 1 and (request.stop_after or request.writes_mlir):
        raise UsageError("a dump is for one target, and --target names several")
    if len(request.targets) > 1 and any(x.gpu or x.uses_ane for x in request.targets):
        raise UsageError("a library for a GPU has one target, and --target names several")
    for path in filter(None, (output, request.depfile)):
        check_destination(path)
    if request.dumps and request.dump_folder.exists() and not request.dump_folder.is_dir():
        raise OccError(f"{request.dump_folder}: cannot write the dumps: it is not a folder")


def _compile(request: Request, scratch: _Scratch, listener: Listener) -> _Compiled:
    """Runs in the child process."""
    cache, writes_code = Cache(request.cache), not request.stop_after and not request.writes_mlir
    beside = {x.device: x for target in request.targets for x in target.parts[1:] if writes_code}
    pipeline = request.pipeline
    if beside:
        is_theirs = pipeline and pipeline.device in beside
        cpus = [target.parts[0] for target in request.targets]
        request = replace(request, targets=cpus, pipeline=None if is_theirs else pipeline)
    first = next(iter(request.targets), None)
    if writes_code:
        cache.expect(Background(Toolchain(first or TargetArch.detect_host(), cache).prepare).result)
    with reported(listener, "import"):
        loaded = _load(request, first)
        read = files_read(request.source_path, loaded.pipeline, request.choices.tuning)
    for path in filter(None, (request.output, request.depfile)):
        check_not_read(path, read)
    program = loaded.program
    name = request.output.name if request.output else request.stem + program.target.library_suffix
    targets = request.targets or [program.target]
    if writes_code:
        emit.check_output(request.output_folder / name, targets, request.name)

    # These go first: a failure in one must not blame the main target's dumps.
    notes: list[str] = []
    others = [_lower(request, x, cache, listener, notes) for x in targets[1:] if writes_code]
    for target in beside.values():
        own = for_device(loaded, target, pipeline)
        writer = (
            DumpWriter(own, scratch.dumps, listener, request.dump_passes) if scratch.dumps else None
        )
        others.append(
            lower(own, cache, listener, writer, request.dump_passes or request.time_passes)
        )
        if writer:
            writer.wait()
    dumps, variants = None, []
    if scratch.dumps:
        dumps = DumpWriter(loaded, scratch.dumps, listener, request.dump_passes)
        if loaded.weights and loaded.weights.path.parent.resolve() == request.dump_folder.resolve():
            dumps.share(loaded.weights)
        if not loaded.resumed_from:
            dumps.after_import()
    separately = request.dump_passes or request.time_passes
    if writes_code:
        variants = [lower(loaded, cache, listener, dumps, separately), *others]
        with reported(listener, "codegen"):
            emit.write_code(
                variants, scratch.outputs / name, request.name, request.external_weights, cache
            )
    else:
        end = run_stages(loaded, request.stop_after, listener, dumps, separately)
    if dumps:
        dumps.wait()
    if request.writes_mlir:
        with reported(listener, "write"):
            writer = DumpWriter(loaded, scratch.outputs, listener)
            its_weights = (request.output_folder / name).with_suffix(".weights")
            if loaded.weights and location(loaded.weights.path) == location(its_weights):
                writer.share(loaded.weights)
            writer.write(name, end)
            writer.wait()
    if request.depfile and scratch.depfile:
        rule = make_rule(request.output_folder / name, read)
        (scratch.depfile / request.depfile.name).write_bytes(os.fsencode(rule))
    weights = program.weights if program.plan else program.snapshot()[1]
    used = program.plan.weights if program.plan else weights
    weight_bytes = sum(weights[name].nbytes for name in used)
    arena_bytes, slots = (
        (program.plan.arena_bytes, program.plan.slots) if program.plan else (None, 0)
    )
    names = ",".join(target.label for target in (*targets, *beside.values()))
    report = Report(
        names,
        program.kernels,
        weight_bytes,
        arena_bytes,
        slots,
        derived_bytes=program.plan.derived_bytes if program.plan else 0,
        bytes_before_quantizing=program.bytes_before_quantizing,
        notes=tuple(dict.fromkeys([*idle_options(loaded), *notes])),
        launches=len(program.plan.launches) if program.plan else 0,
        on_cpu=program.plan.on_cpu if program.plan and program.target.device == "cpu" else (),
        devices={x.target.device: x.placement for x in variants if x.target.device != "cpu"},
    )
    continues = loaded.position if _resumes_in_place(request, loaded) else None
    prefixes = [program.dump_prefix]
    if prefixes == [""] and not continues:
        prefixes += [f"{device}_" for device in APPLE_DEVICES]
    return _Compiled(report, scratch.outputs / name, read, continues, prefixes)


def _load(request: Request, target: TargetArch | None) -> Loaded:
    return load_source(request.source, target, request.pipeline, request.choices)


def _lower(
    request: Request, target: TargetArch, cache: Cache, listener: Listener, notes: list[str]
) -> Artifact:
    with reported(listener, "import"):
        loaded = _load(request, target)
    artifact = lower(loaded, cache, listener, separately=request.time_passes)
    notes += idle_options(loaded)
    return artifact


def _resumes_in_place(request: Request, loaded: Loaded) -> bool:
    folder = Path(request.source).parent if loaded.resumed_from else None
    return folder is not None and folder.resolve() == request.dump_folder.resolve()


def _keep_reproducer(request: Request, dumped: list[Path]) -> str | None:
    """Keeps a failed compile's dumps apart from the last good one's, and says how to use them."""
    if not dumped:
        if not request.dumps:
            return "compile with dumps, to get a file that reproduces this"
        return f"report it with {request.source_path or 'the model'}, which reproduces this"
    folder = request.dump_folder / FAILED
    read = files_read(request.source_path, request.pipeline)
    resumes_there = any(location(path).parent == folder.resolve() for path in read)
    stale = [] if resumes_there else dump_files(folder)
    try:
        kept = install(_moves(dumped[-1].parent, folder), stale, read, (), request.dump_folder)
    except OccError as error:
        return f"another --dump-dir, to get a file that reproduces this ({error.message})"
    dump = shlex.quote(str(folder / dumped[-1].name))
    return "\n".join([f"occ compile {dump} -v  (which reproduces this)", *map(str, kept)])


def _moves(scratch: Path, folder: Path) -> dict[Path, Path]:
    files = [*scratch.iterdir(), *scratch.glob("*.mlpackage/**/*")]
    return {path: folder / path.relative_to(scratch) for path in sorted(files) if path.is_file()}
