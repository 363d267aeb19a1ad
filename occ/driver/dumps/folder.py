"""The dumps of one compile: their names, the weights that they share, and the stale ones."""

import os
import re
import shutil
from pathlib import Path

from occ.driver.dumps.dump import print_dump, weights_record
from occ.driver.dumps.seal import UNNAMED, read_seal, sealed
from occ.driver.dumps.text import contents_of, is_dump, weights_named
from occ.driver.dumps.weights_file import WeightsFile, recorded_digest, write_weights
from occ.driver.loading import Loaded
from occ.driver.pipelines.pipeline import Position
from occ.driver.progress import Dumped, Listener
from occ.frontends.common.protocol import ImportedProgram

FAILED = "failed"  # the sub-folder that keeps the dumps of a compile that broke down
_INPUT_HEADING = "// The model as occ read it, without its bulk weights.\n"
_FILE_NAME = re.compile(r"(?:step(\d+)|pass(\d+)\.(\d+))_[\w-]+\.(mlir|weights)")


class DumpWriter:
    def __init__(
        self, loaded: Loaded, folder: Path, listener: Listener, every_pass: bool = False
    ) -> None:
        self.program, self.pipeline = loaded.program, loaded.pipeline
        self.folder, self.listener, self.every_pass = folder, listener, every_pass
        self.prefix = loaded.program.dump_prefix
        self.weights: WeightsFile | None = None

    def share(self, weights: WeightsFile) -> None:
        """Lets the dumps name an existing file, for as long as their weights are the same."""
        self.weights = weights
        try:
            os.link(weights.path, self.folder / weights.path.name)
        except OSError:
            shutil.copyfile(weights.path, self.folder / weights.path.name)

    def after_import(self) -> None:
        if isinstance(self.program, ImportedProgram) and self.program.input_text:
            # No `Dumped` event: a compile cannot resume from this one.
            text = _INPUT_HEADING + self.program.input_text().removeprefix(_INPUT_HEADING)
            (self.folder / "step0_input.mlir").write_bytes(sealed(text, "// {}", "step0_input"))
        if self.every_pass:
            self._write_numbered("pass1.00_import", Position())

    def after_pass(self, position: Position) -> None:
        if self.every_pass:
            step = self.pipeline.stages[position.stage].steps[position.steps - 1]
            name = re.sub(r"[^\w-]+", "-", re.sub(r"\{.*\}", "", step.name)).strip("-")[:60]
            number = f"{position.stage + 1}.{position.steps:02}"
            self._write_numbered(f"pass{number}_{name}", position)

    def after_stage(self, index: int) -> None:
        name = self.pipeline.stages[index].name
        self._write_numbered(f"step{index + 1}_{name}", Position(index + 1))

    def write(self, name: str, position: Position, sealed_as: str = UNNAMED) -> None:
        path = self.folder / name
        module, weights = self.program.snapshot()
        if weights and not (self.weights and self.weights.find(weights)):
            file = path.with_suffix(".weights")
            file.unlink(missing_ok=True)  # a link to the shared one must not be written through
            self.weights = write_weights(file, weights)
        stored = weights_record(self.weights, weights) if self.weights and weights else None
        text = print_dump(module, self.program, self.pipeline, position, stored)
        path.write_bytes(sealed(text, "// {}", sealed_as))
        self.listener(Dumped(path))

    def _write_numbered(self, name: str, position: Position) -> None:
        self.write(f"{self.prefix}{name}.mlir", position, name)


def dump_files(folder: Path, after: Position | None = None, prefix: str = "") -> list[Path]:
    """The dumps that occ wrote in `folder`, or only those past a position, and their weights."""
    numbered = []
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        name = _FILE_NAME.fullmatch(path.name, len(prefix))
        if name and path.name.startswith(prefix):
            position = (
                Position(int(name[1])) if name[1] else Position(int(name[2]) - 1, int(name[3]))
            )
            if after is None or position > after:
                numbered.append(path)
    dumps = [
        p for p in numbered if p.suffix == ".mlir" and is_dump_file(p) and not _is_copy(p, prefix)
    ]
    named = {path for dump in dumps for path in weights_named(dump)}
    return dumps + [path for path in numbered if path in named and recorded_digest(path)]


def is_dump_file(path: Path) -> bool:
    """Edited or not."""
    data = contents_of(path)
    text = data.decode("latin-1")
    return is_dump(text) or _INPUT_HEADING.strip() in text or read_seal(data) is not None


def _is_copy(path: Path, prefix: str) -> bool:
    """Whether a user made this from a dump of another name."""
    seal = read_seal(contents_of(path))
    return seal is not None and prefix + seal.name != path.stem
