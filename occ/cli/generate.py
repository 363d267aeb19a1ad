"""`occ generate`"""

import itertools
import math
import os
import sys
import time
from pathlib import Path

import click

from occ.cli import console, options
from occ.driver.signals import stopping_at_once
from occ.errors import OccError, UsageError


@click.command("generate")
@click.argument("library", type=options.PATH)
@click.argument("prompt")
@click.option("--system", metavar="TEXT", help="A system message, before the prompt.")
@click.option("--raw", is_flag=True, help="Continue the prompt as it is, with no chat template.")
@click.option(
    "-n", "--max-tokens", type=click.IntRange(1), default=512, show_default=True, metavar="N"
)
@click.option(
    "--temperature", type=click.FloatRange(0), default=0.0, metavar="T", help="[default: 0, greedy]"
)
@click.option(
    "--top-p",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    metavar="P",
    help="Draw only from the likeliest tokens that make up this share.",
)
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="[default: 0]")
@click.option(
    "--threads", type=click.IntRange(0, 1024), metavar="N", help="[default: every core allowed]"
)
@options.device
@options.as_json
def generate_command(
    library: Path,
    prompt: str,
    system: str | None,
    raw: bool,
    max_tokens: int,
    temperature: float,
    top_p: float,
    seed: int,
    threads: int | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Generate text from a compiled language model.

    PROMPT is text, or - for standard input.
    """
    from occ.generation.sampling import Sampler
    from occ.generation.text import Generator
    from occ.runtime.library import CPURuntimeExecutor

    if not math.isfinite(temperature + top_p):
        raise UsageError("--temperature and --top-p must be finite")
    try:
        prompt = (sys.stdin.buffer.read() if prompt == "-" else os.fsencode(prompt)).decode(
            "utf-8-sig"
        )
        system = system and os.fsencode(system).decode()
    except UnicodeDecodeError:
        raise UsageError("the prompt is not text in UTF-8") from None
    model = CPURuntimeExecutor(library, threads, device)
    tokens, pieces, marks = [], [], []
    try:
        generator = Generator(model)
        given = generator.encoded(prompt.replace("\r\n", "\n"), system, raw)
        spell, start = generator.speller(given), time.perf_counter()
        stream = generator.tokens(given, Sampler(temperature, top_p, seed))
        with stopping_at_once():
            for token in itertools.islice(stream, max_tokens):
                marks.append(time.perf_counter())
                tokens.append(token)
                pieces.append(spell(token))
                if not as_json:
                    click.echo(console.printable(pieces[-1], keeping="\t"), nl=False)
    except OccError as error:
        raise OccError(f"{library}: {error.message}", error.hint) from None

    reading = len(given) / (marks[0] - start)
    writing = (len(marks) - 1) / (marks[-1] - marks[0]) if marks[1:] else None
    if as_json:
        rates = {"prompt_tokens_per_second": reading, "tokens_per_second": writing}
        console.show_json(
            {"text": "".join(pieces), "tokens": tokens, "prompt_tokens": given} | rates
        )
        return
    click.echo()
    rate = f" at {writing:.1f} tokens per second" if writing else ""
    read = f"read {len(given)} tokens at {reading:.1f} tokens per second"
    console.note(f"{read}, and wrote {len(tokens)}{rate}")
