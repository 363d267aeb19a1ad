"""The dumps of one compile: their names, the weights that they share, and the stale ones."""

import os
import re
import shutil
from pathlib import Path

from occ.driver import weights_file
from occ.driver.dump import is_dump, print_dump, weights_record
from occ.driver.pipeline import Position
from occ.driver.progress import Dumped, Listener
from occ.driver.source import Loaded
from occ.driver.weights_file import WeightsFile, write_weights
from occ.frontends.imported import ImportedProgram

FAILED = "failed"  # the sub-folder that keeps the dumps of a compile that broke down
_INPUT_HEADING = "// The model as occ read it, without its bulk weights.\n"
_FILE_NAME = re.compile(r"(?:step(\d+)|pass(\d+)\.(\d+))_[\w-]+\.(mlir|weights)")


class DumpWriter:
    def __init__(
        self, loaded: Loaded, folder: Path, listener: Listener, every_pass: bool = False
    ) -> None:
        self.program, self.pipeline = loaded.program, loaded.pipeline
        self.folder, self.listener, self.every_pass = folder, listener, every_pass
        self.prefix = loaded.dump_prefix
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
            (self.folder / "step0_input.mlir").write_text(text, "utf-8")
        if self.every_pass:
            self.write(f"{self.prefix}pass1.00_import.mlir", Position())

    def after_pass(self, position: Position) -> None:
        if self.every_pass:
            step = self.pipeline.stages[position.stage].steps[position.steps - 1]
            name = re.sub(r"[^\w-]+", "-", re.sub(r"\{.*\}", "", step.name)).strip("-")[:60]
            number = f"{position.stage + 1}.{position.steps:02}"
            self.write(f"{self.prefix}pass{number}_{name}.mlir", position)

    def after_stage(self, index: int) -> None:
        name = self.pipeline.stages[index].name
        self.write(f"{self.prefix}step{index + 1}_{name}.mlir", Position(index + 1))

    def write(self, name: str, position: Position) -> None:
        path = self.folder / name
        module, weights = self.program.snapshot()
        if weights and not (self.weights and self.weights.find(weights)):
            self.weights = write_weights(path.with_suffix(".weights"), weights)
        stored = weights_record(self.weights, weights) if self.weights and weights else None
        path.write_text(print_dump(module, self.program, self.pipeline, position, stored), "utf-8")
        self.listener(Dumped(path))


def dump_files(folder: Path, after: Position | None = None, prefix: str = "") -> list[Path]:
    """The dumps and weights files that occ wrote in `folder`, or only those past a position."""
    found = []
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        name = _FILE_NAME.fullmatch(path.name, len(prefix))
        if name and path.name.startswith(prefix) and path.is_file():
            position = (
                Position(int(name[1])) if name[1] else Position(int(name[2]) - 1, int(name[3]))
            )
            if (after is None or position > after) and _is_ours(path):
                found.append(path)
    return found


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        if path.suffix == ".weights":
            return file.read(len(weights_file.MAGIC)) == weights_file.MAGIC
        lines = (line.decode("latin-1") for line in file)
        return any(line == _INPUT_HEADING or is_dump(line) for line in lines)
