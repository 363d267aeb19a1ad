"""From a model of the `transformers` library to a program, through the PyTorch frontend."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from occ.abi.signature import MAIN_ENTRY
from occ.errors import blame
from occ.frontends.common.entries import joined
from occ.frontends.common.protocol import Choices, Frontend, require
from occ.frontends.hub.files import files_in, located
from occ.ir.graph import Check, Compute
from occ.ir.index import Dim, symbol
from occ.ir.program import Program
from occ.ir.scalar import apply, from_index, less
from occ.targets import TargetArch

_EXTRA = "transformers"


class HubFrontend(Frontend):
    def translate(self, source: Any, target: TargetArch, choices: Choices) -> Program:
        """Takes a name on the hub, a folder or a GGUF file."""
        with blame(str(source)):
            torch = require("torch", "PyTorch", _EXTRA)
            with _quiet(require("transformers", "transformers")), torch.no_grad():
                return _translate(located(Path(source)), target, choices)

    def weights_files(self, model: Path) -> list[Path]:
        return files_in(model)


@contextmanager
def _quiet(transformers: Any) -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def _translate(path: Path, target: TargetArch, choices: Choices) -> Program:
    from occ.frontends.hub.checkpoint import explaining
    from occ.frontends.hub.settings import generation_settings
    from occ.frontends.hub.tasks import task_of
    from occ.frontends.pytorch.entries import Sizes, trace_all, translate_all

    if path.is_dir():
        from occ.frontends.hub.folders import load_folder

        checkpoint = load_folder(path)
    else:
        require("gguf", "the gguf package", _EXTRA)
        from occ.frontends.hub.gguf_files import load_gguf

        checkpoint = load_gguf(path)
    model = checkpoint.model
    with explaining(f"cannot run a {type(model).__name__}"):
        task = task_of(model)
    sizes = {next(iter(task.entries)): Sizes(choices.shapes, choices.dims)}
    programs = translate_all(trace_all(task.entries, task.slots), target, sizes, checkpoint.sources)
    for name, limit in task.limits.items():
        _check_text(programs[name], limit)
    program = programs[MAIN_ENTRY] if list(programs) == [MAIN_ENTRY] else joined(programs)
    for graph in program.graph.scopes() if checkpoint.has_blocks else ():
        graph.nodes = [
            replace(x, may_round=True) if isinstance(x, Compute) and x.combiner == "add" else x
            for x in graph.nodes
        ]
    if model.can_generate():
        (limit,) = task.limits.values()
        program.generation = generation_settings(model, checkpoint.tokenizer, limit)
    program.trees = {}
    return program


def _check_text(program: Program, limit: int | None) -> None:
    """Before all else, so that the message is this one and the state is untouched."""
    from occ.frontends.hub.tasks import HAS_SOURCE
    from occ.frontends.pytorch.caches import PAST

    graph, symbols = program.graph, program.signature.symbols
    count: Dim = graph.inputs[0].shape[1]
    total = from_index(count + (symbol(PAST) if PAST in symbols else 0))
    checks = [Check(less(0, count), "it has no tokens", sources=("input_ids",))]
    if limit:
        message = f"the text would have {{}} tokens, and the model's limit is {limit}"
        checks.append(Check(apply("le", total, limit), message, (total,), sources=("input_ids",)))
    for spec, tensor in zip(program.signature.inputs, graph.inputs):
        if spec.name == HAS_SOURCE:
            checks.append(
                Check(tensor[()], "the entry 'encode' must run first", sources=("decode",))
            )
    graph.nodes[:0] = checks
