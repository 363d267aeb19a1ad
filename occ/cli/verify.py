"""`occ verify`"""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from occ.cli import console, options
from occ.cli.running import Subject, is_compiled, takes_subject
from occ.driver.signals import stopping_at_once
from occ.errors import UsageError

if TYPE_CHECKING:
    from occ.analysis.compare import Difference
    from occ.analysis.divergence import Divergence
    from occ.analysis.verify import Trial
    from occ.runtime.model import Model


@click.command("verify")
@takes_subject
@click.option(
    "--against",
    type=options.PATH,
    metavar="FILE",
    help="An ONNX model, a .pt2 file, or an .npz of the expected outputs.  [default: MODEL]",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    metavar="ERROR",
    help="The largest error allowed.  [default: 1e-4, or what the model's rounding explains]",
)
@click.option(
    "--reference",
    type=click.Choice(["onnxruntime", "onnx.reference"]),
    help="[default: onnxruntime if it is installed]",
)
@options.as_json
def verify_command(
    subject: Subject,
    against: Path | None,
    tolerance: float | None,
    reference: str | None,
    as_json: bool,
) -> None:
    """Compare a model, a library or a dump with a reference.

    An element's error is its deviation over the size of the terms that make it up. Past the
    tolerance, this exits with status 1, and names the first node of an ONNX model that diverges.
    """
    from occ.analysis.other_references import against_program, against_saved
    from occ.analysis.reference import default_reference
    from occ.analysis.verify import Trial
    from occ.frontends.detection import format_of

    original = against or subject.source
    kind = "npz" if original.suffix.lower() == ".npz" else None
    kind = kind or (None if is_compiled(original) else format_of(original))
    if kind not in ("onnx", "torch", "npz"):
        raise UsageError(
            f"{original}: has no reference to compare with",
            "--against model.onnx, model.pt2 or outputs.npz",
        )
    model, inputs = replace(subject, beside_outputs=against if kind == "npz" else None).open()
    if model.state and kind == "onnx":
        raise UsageError("the reference has no state to compare with", "leave out --state")
    outputs, trial = subject.run(model, inputs), None
    model.close()
    rounding = "ane" if model.device == "ane" else model.metadata.precision, model.metadata.quantize
    with stopping_at_once():
        if kind == "npz":
            reference = original.name
            differences = against_saved(original, model.signature, outputs, tolerance, rounding)
        elif kind == "torch":
            reference = "PyTorch"
            differences = against_program(original, inputs, outputs, tolerance, rounding)
        else:
            reference = reference or default_reference()
            trial = Trial(original, inputs, reference, tolerance, rounding)
            differences = trial.judge(outputs)
    if not as_json:
        rows = [
            (d.name, "ok" if d.passed else "FAIL", f"{d.error:.1e}", f"{d.tolerance:.2g}", d.detail)
            for d in differences
        ]
        console.show_table(("output", f"vs {reference}", "error", "limit", "worst"), rows)

    wrong = next((d for d in differences if not d.passed), None)
    found = _first_divergence(subject, model, trial, wrong) if wrong and trial else None
    if as_json:
        console.show_json(
            {
                "reference": reference,
                "passed": wrong is None,
                "outputs": [asdict(d) | {"passed": d.passed} for d in differences],
                "first_divergence": found and asdict(found),
            }
        )
    elif found:
        first = found.difference
        console.show(
            f"first diverges at node '{found.node}' ({found.operator}): '{first.name}' has error"
            f" {first.error:.1e}: {first.detail}"
        )
    click.get_current_context().exit(1 if wrong else 0)


def _first_divergence(
    subject: Subject, model: Model, trial: Trial, wrong: Difference
) -> Divergence | None:
    from occ.driver.compiler import CPUCompiler
    from occ.frontends.common.protocol import Choices
    from occ.targets import TargetArch

    console.note("looking for the first node that diverges")
    pipeline, facts = options.choose_pipeline(subject.pipeline, subject.level), model.metadata
    target = subject.compile_target().parts[0]
    target = target if model.device == "cpu" else TargetArch.named(model.target).parts[-1]
    compiler = CPUCompiler(target, pipeline, precision=facts.precision, quantize=facts.quantize)
    return trial.locate(wrong, compiler, Choices(subject.shapes, subject.dims))
