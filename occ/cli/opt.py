"""`occ opt`"""

import sys
from pathlib import Path

import click

from occ.cli import options


@click.command("opt")
@click.argument("source", metavar="FILE", type=options.PATH)
@click.option("--passes", default="", metavar="A,B{OPTION=VALUE}", help="Run these passes.")
@click.option("--stage", metavar="STAGE", help="First run the pipeline to the end of this stage.")
@options.pipeline
@options.level
@options.target
@options.gpu_arch
@options.shape
@options.dim
@options.precision
@options.quantize
@options.entry
@options.state
@options.verbose
def opt_command(
    source: Path,
    passes: str,
    stage: str | None,
    pipeline: str | None,
    level: str | None,
    target: str | None,
    gpu_arch: str | None,
    shapes: dict[str, tuple[int, ...]],
    dims: dict[str, int],
    precision: str | None,
    quantize: str | None,
    entry: str | None,
    state: tuple[str, ...],
    verbose: bool,
) -> None:
    """Run passes or stages, and print the IR.

    FILE is a model, a dump, or - for MLIR on standard input.
    """
    from occ.cli.progress import showing_progress
    from occ.driver.compiler import CPUCompiler
    from occ.frontends.common.protocol import Choices
    from occ.frontends.detection import decode

    target = options.choose_target(target, gpu_arch, None)
    compiler = CPUCompiler(target, options.choose_pipeline(pipeline, level))
    model = decode(sys.stdin.buffer.read(), Path("<stdin>")) if source == Path("-") else source
    with showing_progress(quiet=not verbose, verbose=verbose) as listener:
        choices = Choices(shapes, dims, entry, precision, quantize, state=state)
        text = compiler.transform(model, choices, stage, passes, listener)
    click.echo(text, nl=False)
