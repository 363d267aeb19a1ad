"""Pipeline files: named stages, each a list of passes."""

import difflib
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from occ.driver.pipelines.steps import Step, parse_steps
from occ.errors import UsageError

VERSION = 1


@dataclass(frozen=True)
class Stage:
    name: str
    steps: tuple[Step, ...]


@dataclass(frozen=True, order=True)
class Position:
    """How far a program has come: `steps` of the stage numbered `stage` have run."""

    stage: int = 0
    steps: int = 0


@dataclass(frozen=True)
class Pipeline:
    name: str
    description: str
    stages: tuple[Stage, ...]
    text: str
    path: Path | None

    @property
    def is_builtin(self) -> bool:
        return self.path is not None and self.path.parent == _builtin_folder()

    def stage_index(self, name: str) -> int:
        """The stage called `name`, which may also be spelt as its dump is: `step1_linalg`."""
        for index, stage in enumerate(self.stages):
            if name in (stage.name, f"step{index + 1}_{stage.name}"):
                return index
        names = ", ".join(stage.name for stage in self.stages)
        raise UsageError(f"pipeline '{self.name}' has no stage '{name}'", names)


def builtin_pipelines() -> list[str]:
    return sorted(path.stem for path in _builtin_folder().glob("*.toml"))


def load_pipeline(name: str | Path) -> Pipeline:
    """A pipeline that comes with occ, or the user's own file."""
    if isinstance(name, str) and name in builtin_pipelines():
        return _builtin(name)
    path = Path(name)
    if path.is_file() or path.suffix or len(path.parts) > 1:
        return _read(path, str(path))
    nearest = difflib.get_close_matches(str(name), builtin_pipelines(), n=1)
    raise UsageError(f"unknown pipeline '{name}'", nearest[0] if nearest else "occ pipelines")


def parse_pipeline(text: str, name: str, path: Path | None = None) -> Pipeline:
    try:
        table = tomllib.loads(text)
        stages = _stages(table)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name}: {error}") from None
    return Pipeline(name, str(table.get("description", "")), stages, text, path)


@cache
def _builtin_folder() -> Path:
    package = Path(__file__).parents[2]
    in_wheel, in_checkout = package / "pipelines", package.parent / "pipelines"
    return in_wheel if in_wheel.is_dir() else in_checkout


@cache
def _builtin(name: str) -> Pipeline:
    return _read(_builtin_folder() / f"{name}.toml", name)


def _read(path: Path, name: str) -> Pipeline:
    try:
        return parse_pipeline(path.read_text("utf-8-sig"), name, path)
    except OSError as error:
        raise UsageError(f"{path}: cannot read the pipeline: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path}: a pipeline is a TOML file in UTF-8") from None


def _stages(table: dict[str, Any]) -> tuple[Stage, ...]:
    version = table.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"a pipeline starts with `version = {VERSION}`")
    if version > VERSION:
        raise ValueError(f"pipeline format {version} needs a newer occ; this one reads {VERSION}")
    _refuse_other_keys(table, "version", "description", "stage")
    if not isinstance(table.get("stage"), list) or not table["stage"]:
        raise ValueError("a pipeline needs at least one [[stage]]")
    stages = tuple(map(_stage, table["stage"]))
    if len({stage.name for stage in stages}) < len(stages):
        raise ValueError("two stages have the same name")
    return stages


def _stage(table: Any) -> Stage:
    match table:
        case {"name": str(name), "passes": list(passes)} if re.fullmatch(r"[\w-]+", name):
            _refuse_other_keys(table, "name", "passes")
            return Stage(name, tuple(step for entry in passes for step in _steps(entry)))
    raise ValueError("each [[stage]] needs a one-word `name` and a list of `passes`")


def _steps(entry: Any) -> list[Step]:
    match entry:
        case str():
            return parse_steps(entry)
        case {"name": str(name)}:
            options = {k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()}
            del options["name"]
            return [Step(name, tuple(options.items()))]
    raise ValueError(f"a pass is a name, or a table with a `name` and options, not {entry!r}")


def _refuse_other_keys(table: dict[str, Any], *known: str) -> None:
    if unknown := [key for key in table if key not in known]:
        raise ValueError(f"unknown key '{unknown[0]}'; expected {', '.join(known)}")
