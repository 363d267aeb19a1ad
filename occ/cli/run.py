"""`occ run`"""

from pathlib import Path
from typing import Any

import click

from occ.cli import console, options
from occ.cli.running import Subject, takes_subject

_VALUES_SHOWN = 8


@click.command("run")
@takes_subject
@click.option(
    "-o", "--output", type=options.PATH, metavar="FILE", help="Save the outputs: .npz or .npy."
)
@options.as_json
def run_command(subject: Subject, output: Path | None, as_json: bool) -> None:
    """Run a model once, and show its outputs.

    MODEL is a compiled library, or anything that `occ compile` takes.
    """
    from occ.analysis.arrays import check_output_file, write_outputs

    if output:
        check_output_file(output)
    model, inputs = subject.open()
    if output:
        subject.check_not_read(output, model.signature)
    outputs = subject.run(model, inputs)
    if output:
        write_outputs(output, outputs)
    rows = [_summary(name, array) for name, array in outputs.items()]
    if as_json:
        console.show_json({"outputs": rows})
    else:
        console.show_table(("output", "type", "shape", "min", "max", "values"), map(_cells, rows))


def _summary(name: str, array: Any) -> dict[str, Any]:
    numbers = array
    if array.dtype.isbuiltin == 2:  # one of ml_dtypes'
        numbers = array.astype(float if "float" in array.dtype.name else int)
    ordered = numbers.size and numbers.dtype.kind != "c"
    return {
        "name": name,
        "type": array.dtype.name,
        "shape": array.shape,
        "min": numbers.min().item() if ordered else None,
        "max": numbers.max().item() if ordered else None,
        "size": array.size,
        "first": numbers.reshape(-1)[:_VALUES_SHOWN].tolist(),
    }


def _cells(row: dict[str, Any]) -> list[str]:
    def number(value: Any) -> str:
        return f"{value:.5g}" if isinstance(value, float) else "" if value is None else str(value)

    values = " ".join(map(number, row["first"])) + " ..." * (row["size"] > _VALUES_SHOWN)
    limits = number(row["min"]), number(row["max"])
    return [row["name"], row["type"], console.shape(row["shape"]), *limits, values]
