"""The files that a compile reads: those that it must not write, and that make must watch."""

from pathlib import Path

from occ.driver.dumps.text import contents_of, find_weights, is_dump, weights_named
from occ.driver.pipelines.pipeline import Pipeline
from occ.frontends.detection import format_of, frontend_named


def files_read(
    model: Path | None, pipeline: Pipeline | None, tuning: Path | None = None
) -> list[Path]:
    """The model's file, those that hold its weights, and the options'. The model has loaded."""
    weights = _weights_files(model) if model else []
    own = model if model and model.is_file() else None  # and not a folder, or a name on the hub
    return list(filter(None, [own, *weights, *(pipeline.files if pipeline else ()), tuning]))


def _weights_files(model: Path) -> list[Path]:
    if model.suffix.lower() == ".mlir":
        text = contents_of(model).decode("latin-1")
        return [find_weights(path, text) for path in weights_named(model)] if is_dump(text) else []
    name = format_of(model)
    return frontend_named(name).weights_files(model) if name else []
