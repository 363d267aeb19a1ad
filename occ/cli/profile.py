"""`occ profile`"""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from occ.cli import console, options
from occ.cli.bench import runs_option, seconds_option
from occ.cli.running import Subject, is_compiled, takes_subject
from occ.errors import UsageError

if TYPE_CHECKING:
    from occ.analysis.profile import Profile

_SOURCES_WIDTH = 60


@click.command("profile")
@takes_subject
@seconds_option
@runs_option
@click.option(
    "--each-call", is_flag=True, help="A row for each call of a kernel, in running order."
)
@options.as_json
@click.option(
    "--html",
    "page",
    type=options.PATH,
    metavar="FILE",
    help="Also write a page with a roofline plot and a bar chart.",
)
def profile_command(
    subject: Subject,
    seconds: float,
    runs: int | None,
    each_call: bool,
    as_json: bool,
    page: Path | None,
) -> None:
    """Show each kernel's time, and how near it comes to this machine's limits.

    For a CPU, MODEL is compiled afresh, with counters that an ordinary build does not have. For a
    GPU it may also be a library.
    """
    from occ.analysis.profile_page import render_page
    from occ.driver.staging import check_destination, replacing

    if page:
        check_destination(page)
    measure = _profile_on_gpu if _is_for_gpu(subject) else _profile_on_cpu
    profile = measure(subject, page, seconds, runs, each_call)
    if page:
        with replacing(page) as scratch:
            scratch.write_text(render_page(profile), "utf-8", "backslashreplace")
    if as_json:
        console.show_json(asdict(profile))
    else:
        _show(profile)


def _is_for_gpu(subject: Subject) -> bool:
    from occ.abi.metadata import read_signature

    if subject.device == "ane":
        raise UsageError("Core ML does not tell the times of its kernels", "occ bench")
    if not is_compiled(subject.source):
        target = subject.compile_target()
        return bool(target.gpu) or ("metal" in target.devices and subject.device != "cpu")
    fields = read_signature(subject.source)
    if "driver" not in fields and (
        "metal" not in fields.get("devices", ()) or subject.device == "cpu"
    ):
        raise UsageError(
            f"{subject.source}: is compiled already, and a library for a CPU has no counters",
            "profile the model that it was compiled from",
        )
    return True


def _profile_on_gpu(
    subject: Subject, page: Path | None, seconds: float, runs: int | None, each_call: bool
) -> Profile:
    from occ.analysis.gpu_profile import profile_on_gpu

    model, inputs = subject.open()
    if not model.metadata.driver:
        raise UsageError(f"{subject.source}: only a model's launches can be timed", "occ bench")
    if page:
        subject.check_not_read(page, model.signature)
    subject.run(model, inputs)
    return profile_on_gpu(subject.source.name, model, inputs, seconds, runs, each_call)


def _profile_on_cpu(
    subject: Subject, page: Path | None, seconds: float, runs: int | None, each_call: bool
) -> Profile:
    from occ.analysis.profile import build_counting, profile_model
    from occ.cli.progress import showing_progress

    source, target, choices = subject.source, subject.compile_target().parts[0], subject.choices()
    with showing_progress(quiet=False, verbose=subject.verbose) as listener:
        counting = build_counting(
            source, target, subject.chosen_pipeline(), choices, subject.threads, listener
        )
    inputs = subject.inputs(counting.model.signature, {})
    if page:
        subject.check_not_read(page, counting.model.signature)
    subject.run(counting.model, inputs)
    return profile_model(counting, inputs, seconds, runs, each_call)


def _show(profile: Profile) -> None:
    from occ.analysis.profile_text import cells, columns, overview

    for label, text in overview(profile).items():
        console.show(f"{label:10} {text}")
    console.show("")
    rows = [[*cells(kernel), _abridged(kernel.sources)] for kernel in profile.kernels]
    header = [*columns(profile.kernels), "source nodes"]
    for column, is_number in enumerate(columns(profile.kernels).values()):
        width = max(len(row[column]) for row in (header, *rows))
        for row in (header, *rows) if is_number else ():
            row[column] = row[column].rjust(width)
    console.show_table(header, rows)


def _abridged(sources: tuple[str, ...]) -> str:
    """Exporters name nodes by path, so the end of a name says the most."""
    shown = [
        name if len(name) <= _SOURCES_WIDTH else "..." + name[3 - _SOURCES_WIDTH :]
        for name in sources[:1]
    ]
    for name in sources[1:]:
        if len(", ".join([*shown, name])) > _SOURCES_WIDTH:
            return f"{', '.join(shown)} and {len(sources) - len(shown)} more"
        shown.append(name)
    return ", ".join(shown)
