"""`occ tune`"""

import math
import time
from pathlib import Path

import click

from occ.cli import console, options
from occ.cli.running import Subject, is_compiled, takes_subject
from occ.driver.signals import stopping_at_once
from occ.errors import UsageError


@click.command("tune")
@takes_subject
@click.option(
    "-o", "--output", type=options.PATH, metavar="FILE", help="[default: MODEL's stem.tuning]"
)
@click.option(
    "--seconds", type=click.FloatRange(0), default=120, show_default=True, help="The time budget."
)
@options.as_json
def tune_command(subject: Subject, output: Path | None, seconds: float, as_json: bool) -> None:
    """Time other schedules for a model's kernels, and keep the quickest.

    Pass the file to `occ compile --tuning`, with the same target, shapes and options. Run it on an
    idle machine of the kind that will run the model.
    """
    start = time.perf_counter()
    from occ.analysis.tune import Tuner
    from occ.driver.build.side_files import check_side_file
    from occ.driver.loading import load_source
    from occ.driver.staging import check_destination, replacing
    from occ.frontends.detection import stem_of

    if is_compiled(subject.source):
        raise UsageError(f"{subject.source}: is compiled already", "tune the model")
    if not math.isfinite(seconds):
        raise UsageError("--seconds must be finite")
    check_destination(path := output or Path(f"{stem_of(subject.source)}.tuning"))
    if not output:
        check_side_file(path, path)
    target, choices = subject.compile_target().parts[0], subject.choices()
    loaded = load_source(subject.source, target, subject.chosen_pipeline(), choices)
    signature = next(iter(loaded.program.signature.by_entry().values()))
    subject.check_not_read(path, signature)
    inputs = subject.inputs(signature, {})

    def report(rounds: int, speedup: float) -> None:
        spent = time.perf_counter() - start
        console.note(
            f"  round {rounds}, {spent:.0f} of {seconds:g} s: kernels {speedup:.3f} times as fast"
        )

    with stopping_at_once():
        tuner = Tuner(loaded, subject.threads)
        outcome = tuner.run(inputs, seconds - (time.perf_counter() - start), report)
    with replacing(path) as scratch:
        scratch.write_text(outcome.tuning.text(), "utf-8")
    count = len(outcome.tuning.kernels)
    if as_json:
        console.show_json({"file": path, "kernels": count, "speedup": outcome.speedup})
    else:
        gain = f"{outcome.speedup:.3f} times as fast, by {count} kernels' schedules"
        console.show(f"{path}: {gain if count else 'no schedule beats the default ones'}")
