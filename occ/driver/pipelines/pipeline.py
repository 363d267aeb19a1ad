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
from occ.ir.program import GPU_PROGRAM, MODEL
from occ.targets import TargetArch

VERSION = 2
_ANY = "any"
# The values of `input` and `device`, each with its name in messages.
_INPUTS = {MODEL: "a model", GPU_PROGRAM: "a program in the air or gpu dialect", _ANY: "any input"}
_DEVICES = {"cpu": "a CPU", "gpu": "an NVIDIA or AMD GPU", "vulkan": "Vulkan", _ANY: "any device"}
_DEVICES |= {"metal": "Metal", "ane": "the Neural Engine"}
_DEFAULTS = ("default", "gpu", "vulkan", "metal", "ane", "air", "air-vulkan", "air-cpu")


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
    input: str
    device: str
    stages: tuple[Stage, ...]
    text: str
    path: Path | None

    @property
    def is_builtin(self) -> bool:
        return self.path is not None and self.path.parent == _builtin_folder()

    @property
    def files(self) -> list[Path]:
        """Its own, and those of its passes."""
        passes = (step.file for stage in self.stages for step in stage.steps)
        return list(filter(None, (self.path, *passes)))

    def accepts(self, kind: str, target: TargetArch) -> bool:
        return self.input in (kind, _ANY) and self.device in (_device_of(target), _ANY)

    def stages_before(self, position: Position) -> tuple[Stage, ...]:
        """The stages that a program at `position` has been through, or has begun."""
        return self.stages[: position.stage + bool(position.steps)]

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


def pipeline_for(kind: str, target: TargetArch, chosen: Pipeline | None = None) -> Pipeline:
    """The pipeline that compiles this kind of program for `target`: `chosen`, or the default."""
    if chosen and chosen.accepts(kind, target):
        return chosen
    default = next((each for each in map(_builtin, _DEFAULTS) if each.accepts(kind, target)), None)
    wanted = f"{_INPUTS[kind]} for {_DEVICES[_device_of(target)]}"
    if default is None:
        raise UsageError(f"no pipeline compiles {wanted}")
    if chosen:
        raise UsageError(
            f"pipeline '{chosen.name}' compiles {_INPUTS[chosen.input]}"
            f" for {_DEVICES[chosen.device]}, not {wanted}",
            f"--pipeline {default.name}",
        )
    return default


def parse_pipeline(text: str, name: str, path: Path | None = None) -> Pipeline:
    try:
        table = tomllib.loads(text)
        stages = _stages(table)
        if table["version"] == 1:
            table |= _implied_by(stages)
        kind, device = _choice(table, "input", _INPUTS), _choice(table, "device", _DEVICES)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name}: {error}") from None
    folder = path and path.parent
    stages = tuple(Stage(x.name, tuple(s.found_in(folder) for s in x.steps)) for x in stages)
    return Pipeline(name, str(table.get("description", "")), kind, device, stages, text, path)


def _device_of(target: TargetArch) -> str:
    if not target.gpu or target.device != "cpu":
        return target.device
    return "vulkan" if target.gpu.runtime == "Vulkan" else "gpu"


def _implied_by(stages: tuple[Stage, ...]) -> dict[str, str]:
    """Format 1 has no `input` or `device`. The pass that does the lowering settles both."""
    names = {step.name for stage in stages for step in stage.steps}
    for lowering, kind, device in [
        ("lower-to-buffers", MODEL, "cpu"),
        ("emulate-kernels", GPU_PROGRAM, "cpu"),
        ("convert-kernels-to-llvm", GPU_PROGRAM, "gpu"),
    ]:
        if lowering in names:
            return {"input": kind, "device": device}
    return {"input": _ANY, "device": _ANY}


def _choice(table: dict[str, Any], key: str, known: dict[str, str]) -> str:
    if not isinstance(value := table.get(key), str) or value not in known:
        raise ValueError(f"`{key}` must be one of {', '.join(map(repr, known))}")
    return value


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
    declarations = ("input", "device") if version > 1 else ()
    _refuse_other_keys(table, "version", "description", *declarations, "stage")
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
        case {"include": str(name)}:
            _refuse_other_keys(entry, "include")
            if name not in builtin_pipelines():
                raise ValueError(
                    f"cannot include '{name}': `occ pipelines` lists those that can be"
                )
            return list(_builtin(name).stages[0].steps)
        case {"name": str(name)}:
            options = {k: tuple(v) if isinstance(v, list) else v for k, v in entry.items()}
            del options["name"]
            return [Step(name, tuple(options.items()))]
    raise ValueError(f"a pass is a name, or a table with a `name` and options, not {entry!r}")


def _refuse_other_keys(table: dict[str, Any], *known: str) -> None:
    if unknown := [key for key in table if key not in known]:
        raise ValueError(f"unknown key '{unknown[0]}'; expected {', '.join(known)}")
