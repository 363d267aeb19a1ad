"""`occ compile`"""

import time
from dataclasses import asdict
from pathlib import Path

import click

from occ.cli import console, options
from occ.errors import UsageError


@click.command("compile")
@click.argument("source", metavar="MODEL", type=options.PATH)
@click.option(
    "-o",
    "--output",
    type=options.PATH,
    metavar="FILE",
    help="A .so, .dylib, .whl, .o, .a, .s, .ll or .mlir.  [default: a library named after MODEL]",
)
@click.option(
    "--target",
    metavar="NAME[,NAME]",
    shell_complete=options.complete_target,
    help="A CPU or a GPU: see `occ targets`. Given several CPUs, the library picks one as it loads."
    "  [default: host]",
)
@click.option("--features", metavar="+A,-B", help="Add features to the target, or remove them.")
@options.gpu_arch
@options.gpu_runtime
@options.shape
@options.dim
@options.pipeline
@options.level
@click.option(
    "--dump-dir",
    "--tmpdir",
    type=options.PATH,
    metavar="DIR",
    help="Where the dumps go.  [default: <output stem>.steps]",
)
@click.option("--no-dumps", is_flag=True, help="Write no dumps.")
@click.option("--dump-passes", is_flag=True, help="Also write a numbered dump after every pass.")
@click.option("--stop-after", metavar="STAGE", help="Stop early: see `occ pipelines`.")
@click.option("--name", metavar="PREFIX", help="Prefix of the C symbols.  [default: output stem]")
@options.precision
@options.quantize
@options.entry
@options.state
@options.tuning
@click.option(
    "--weights",
    type=click.Choice(["embedded", "external"]),
    default="embedded",
    show_default=True,
    help="Keep the weights inside the output, or in a file beside it.",
)
@click.option(
    "--depfile", type=options.PATH, metavar="FILE", help="Write a make rule of the files read."
)
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache of kernels.")
@options.verbose
@click.option(
    "-q", "--quiet", is_flag=True, help="Print only errors, and where edited dumps are kept."
)
@options.as_json
def compile_command(
    source: Path,
    output: Path | None,
    target: str | None,
    features: str | None,
    gpu_arch: str | None,
    gpu_runtime: str | None,
    shapes: dict[str, tuple[int, ...]],
    dims: dict[str, int],
    pipeline: str | None,
    level: str | None,
    dump_dir: Path | None,
    no_dumps: bool,
    dump_passes: bool,
    stop_after: str | None,
    name: str | None,
    precision: str | None,
    quantize: str | None,
    entry: str | None,
    state: tuple[str, ...],
    tuning: Path | None,
    weights: str,
    depfile: Path | None,
    no_cache: bool,
    verbose: bool,
    quiet: bool,
    as_json: bool,
) -> None:
    """Compile a model to a library and its C header.

    MODEL is an .onnx, .onnxtxt, .pt2, .gguf, .mlir or .mlirbc file, a dump to resume from, or a
    model of the transformers library: its folder, or its name on the hub.
    """
    start = time.perf_counter()
    from occ.cli.progress import showing_progress
    from occ.driver.build.build import Request, build
    from occ.driver.pipelines.pipeline import load_pipeline
    from occ.frontends.common.protocol import Choices
    from occ.targets import TargetArch

    if no_dumps and (dump_dir or dump_passes):
        raise UsageError("--no-dumps contradicts --dump-dir and --dump-passes")
    target = options.choose_target(target, gpu_arch, gpu_runtime)
    if features and target is None:
        target = "host"
    names = [] if target is None else target.split(",")
    targets = dict.fromkeys(TargetArch.named(name).with_features(features or "") for name in names)
    pipeline = options.choose_pipeline(pipeline, level)
    request = Request(
        source,
        output,
        list(targets),
        None if pipeline is None else load_pipeline(pipeline),
        Choices(shapes, dims, entry, precision, quantize, state=state, tuning=tuning),
        name=name,
        dumps=not no_dumps,
        dump_dir=dump_dir,
        dump_passes=dump_passes,
        stop_after=stop_after,
        time_passes=verbose,
        external_weights=weights == "external",
        depfile=depfile,
        cache=not no_cache,
    )
    with showing_progress(quiet, verbose) as listener:
        report = build(request, listener)
    seconds = time.perf_counter() - start

    if as_json:
        console.show_json({**asdict(report), "seconds": seconds})
    for kept in report.kept:
        console.note(str(kept))
    if not quiet:
        for note in report.notes:
            console.note(note)
        figures = [f"{console.size(report.weight_bytes)} of weights"]
        if report.bytes_before_quantizing is not None:
            figures[0] += f" (from {console.size(report.bytes_before_quantizing)})"
        if report.derived_bytes:
            figures.append(f"{console.size(report.derived_bytes)} derived from them at run time")
        if report.arena_bytes is not None:
            kernels = f"{report.kernels} kernel{'' if report.kernels == 1 else 's'}"
            kernels += f" in {report.launches} launches" * bool(report.launches)
            figures = [kernels, *figures, f"{console.size(report.arena_bytes)} of arena"]
        if report.run_time_buffers:
            figures.append(f"{report.run_time_buffers} run-time buffers")
        console.note(f"{source} for {report.target} in {seconds:.1f} s: {', '.join(figures)}")
        for line in console.placements(report.on_cpu, report.devices, 8):
            console.note(f"  {line}")
        for path in report.files:
            console.note(f"  {console.size(path.stat().st_size):>9}  {path}")
