"""`occ bench`"""

import click

from occ.cli import console, options
from occ.cli.running import Subject, takes_subject

seconds_option = click.option(
    "--seconds",
    type=click.FloatRange(0, 86400),
    default=2.0,
    metavar="S",
    help="How long to measure for.  [default: 2]",
)
runs_option = click.option(
    "--runs", type=click.IntRange(1), metavar="N", help="Time exactly this many runs."
)


@click.command("bench")
@takes_subject
@seconds_option
@runs_option
@click.option(
    "--warmup", type=click.IntRange(1), default=3, metavar="N", help="Untimed runs.  [default: 3]"
)
@options.as_json
def bench_command(
    subject: Subject, seconds: float, runs: int | None, warmup: int, as_json: bool
) -> None:
    """Measure a model's latency and throughput.

    MODEL is a compiled library, or anything that `occ compile` takes.
    """
    from occ.analysis.bench import time_model

    model, inputs = subject.open()
    subject.run(model, inputs)
    timing = time_model(model, inputs, seconds, runs, warmup - 1)
    shapes = {name: array.shape for name, array in inputs.items()}
    if as_json:
        setting = {"target": model.target, "threads": subject.threads or None, "inputs": shapes}
        console.show_json(setting | vars(timing))
        return
    latencies = (f"{key[:-3]} {ms:.4g}" for key, ms in vars(timing).items() if key.endswith("_ms"))
    described = (f"{name} {console.shape(shape)}" for name, shape in shapes.items())
    threads = "" if model.metadata.driver else f", threads: {subject.threads or 'all'}"
    console.show(f"target      {model.target}{threads}")
    console.show(f"inputs      {', '.join(described) or 'none'}")
    console.show(f"latency ms  {'  '.join(latencies)}")
    console.show(f"throughput  {timing.runs_per_second:,.1f} runs/s, over {timing.runs:,} runs")
