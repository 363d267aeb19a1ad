"""`occ verify`"""

from dataclasses import asdict
from pathlib import Path

import click

from occ.cli import console, options
from occ.cli.running import Subject, is_compiled, takes_subject
from occ.driver.signals import stopping_at_once
from occ.errors import UsageError


@click.command("verify")
@takes_subject
@click.option(
    "--against",
    type=options.PATH,
    metavar="FILE",
    help="The ONNX model that MODEL, such as a library, was made from.  [default: MODEL]",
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
    """Compare a compiled ONNX model with a reference.

    An element's error is its deviation over the size of the terms that make it up. Past the
    tolerance, this names the first node that diverges and exits with status 1.
    """
    from occ.analysis.reference import default_reference
    from occ.analysis.verify import Trial
    from occ.driver.compiler import CPUCompiler
    from occ.frontends.common.protocol import Choices
    from occ.frontends.detection import format_of
    from occ.targets import TargetArch

    original = against or subject.source
    if is_compiled(original) or format_of(original) != "onnx":
        raise UsageError(
            f"{original}: only an ONNX model has a reference to compare with",
            "--against model.onnx",
        )
    model, inputs = subject.open()
    if model.state:
        raise UsageError("the reference has no state to compare with", "leave out --state")
    outputs = subject.run(model, inputs)
    model.close()
    precision, quantize = model.metadata.precision, model.metadata.quantize
    reference = reference or default_reference()
    rounding = "ane" if model.device == "ane" else precision, quantize
    trial = Trial(original, inputs, reference, tolerance, rounding)
    with stopping_at_once():
        differences = trial.judge(outputs)
    if not as_json:
        rows = [
            (d.name, "ok" if d.passed else "FAIL", f"{d.error:.1e}", f"{d.tolerance:.2g}", d.detail)
            for d in differences
        ]
        console.show_table(("output", f"vs {trial.reference}", "error", "limit", "worst"), rows)

    wrong, found = next((d for d in differences if not d.passed), None), None
    if wrong:
        console.note("looking for the first node that diverges")
        pipeline = options.choose_pipeline(subject.pipeline, subject.level)
        target = subject.compile_target().parts[0]
        target = target if model.device == "cpu" else TargetArch.named(model.target).parts[-1]
        compiler = CPUCompiler(target, pipeline, precision=precision, quantize=quantize)
        found = trial.locate(wrong, compiler, Choices(subject.shapes, subject.dims))
    if as_json:
        console.show_json(
            {
                "reference": trial.reference,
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
