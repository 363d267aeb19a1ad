"""The dumps of one compile: their names, the weights that they share, and the stale ones."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from occ.backend.cache import Cache, key_of
from occ.driver.background import Background
from occ.driver.dumps.companions import write_metal, write_packages
from occ.driver.dumps.dump import print_dump, weights_record
from occ.driver.dumps.seal import UNNAMED, read_seal, sealed
from occ.driver.dumps.text import contents_of, is_dump, weights_named
from occ.driver.dumps.weights_file import WeightsFile, read_from, recorded_digest, write_weights
from occ.driver.loading import Loaded
from occ.driver.pipelines.pipeline import Position
from occ.driver.progress import Dumped, Listener
from occ.frontends.common.protocol import ImportedProgram

FAILED = "failed"  # the sub-folder that keeps the dumps of a compile that broke down
_INPUT_HEADING = "// The model as occ read it, without its bulk weights.\n"
_SOME_DIGEST = "?"  # stands for that of the weights until they are written
_FILE_NAME = re.compile(r"(?:step(\d+)|pass(\d+)\.(\d+))_[\w-]+\.(mlir|weights)")


class DumpWriter:
    """Each dump is printed and written in the background, while the next passes run."""

    def __init__(
        self, loaded: Loaded, folder: Path, listener: Listener, every_pass: bool = False
    ) -> None:
        self.program, self.pipeline = loaded.program, loaded.pipeline
        self.folder, self.listener, self.every_pass = folder, listener, every_pass
        self.prefix = loaded.program.dump_prefix
        self.weights: WeightsFile | None = None
        self._writing: Background[str] | None = None  # gives the digest of the weights
        self._memory: tuple[Cache, str] | None = None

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
        if self.program.target.uses_ane and not self.program.plan:
            self.wait()
            write_packages(self.program.graph, self.folder)
        self._write_numbered(self._stage_name(index), Position(index + 1))

    def write(self, name: str, position: Position, sealed_as: str = UNNAMED) -> None:
        self.wait()
        module, weights = self.program.snapshot()[0], self.program.stored_arrays()
        is_new = bool(weights) and not (self.weights and self.weights.find(weights))
        if is_new:
            self.weights = WeightsFile((self.folder / name).with_suffix(".weights"), "", weights)
            self.weights.path.unlink(missing_ok=True)  # it may be a link to the shared one
        file = self.weights if weights else None

        def work() -> str:
            stored = weights_record(replace(file, digest=_SOME_DIGEST), weights) if file else None
            text = print_dump(module, self.program, self.pipeline, position, stored)
            if self._memory:
                self._memory[0].put(key_of(self._memory[1], name), text)
            if is_new and file:
                self.weights = write_weights(file.path, weights)
            return self._save(name, text, sealed_as)

        self._writing = Background(work)
        if is_new and file:
            read_from(file, self.wait)

    def wait(self) -> None:
        """Until all that has been asked for is on the disk."""
        if self._writing:
            digest, self._writing = self._writing.result(), None
            self.weights = self.weights and replace(self.weights, digest=digest)

    def remember(self, cache: Cache, key: str, stages: range, may_recall: bool) -> bool:
        """Writes those stages' dumps from the cache, or else will put them there. Tells which."""
        weights = self.program.stored_arrays()
        stored = self.weights and (self.weights.path.name, self.weights.find(weights))
        if weights and not stored:
            return False  # the compile was resumed elsewhere, and the next dump brings the weights
        # The record at the head of a dump holds more than the code depends on.
        options = self.program.precision, self.program.quantize
        record = stored, self.pipeline.name, self.pipeline.text, options
        self._memory = cache, (key := key_of(key, repr(record)))
        names = list(map(self._stage_name, stages))
        texts = [
            cache.get(key_of(key, f"{self.prefix}{name}.mlir")) if may_recall else ""
            for name in names
        ]
        if all(texts):
            self.wait()
            for name, text in zip(names, texts):
                self._save(f"{self.prefix}{name}.mlir", text, name)
        return all(texts)

    def _save(self, name: str, text: str, sealed_as: str) -> str:
        digest = self.weights.digest if self.weights else ""
        text = text.replace(f'sha256 = "{_SOME_DIGEST}"', f'sha256 = "{digest}"', 1)
        (self.folder / name).write_bytes(sealed(text, "// {}", sealed_as))
        if self.program.target.device == "metal" and sealed_as != UNNAMED:
            write_metal(text, (self.folder / name).with_suffix(".metal"))
        self.listener(Dumped(self.folder / name))
        return digest

    def _stage_name(self, index: int) -> str:
        return f"step{index + 1}_{self.pipeline.stages[index].name}"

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
