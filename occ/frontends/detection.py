"""Tells what kind of model a source is, and so which frontend reads it.

A frontend is imported only once it is chosen: each brings in libraries that are slow to load.
"""

import io
import os
import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from occ.errors import OccError, UsageError
from occ.frontends.air.tokens import has_gpu_operations
from occ.frontends.common.protocol import Choices, Frontend, Text

_FRONTENDS = {
    "air": "air.frontend:AIRFrontend",
    "hub": "hub.frontend:HubFrontend",
    "jax": "jax.frontend:JAXFrontend",
    "mlir": "mlir.frontend:MLIRFrontend",
    "onnx": "onnx.frontend:ONNXFrontend",
    "torch": "pytorch.frontend:PyTorchFrontend",
}
# The frontend for each suffix, and for the objects of each Python package.
_SUFFIXES = {
    ".onnx": "onnx",
    ".onnxtxt": "onnx",
    ".mlir": "mlir",
    ".mlirbc": "mlir",
    ".pt2": "torch",
    ".gguf": "hub",
}
_PACKAGES = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}
_HUB_NAME = re.compile(r"[\w-]+|[\w-][\w.-]*/[\w-][\w.-]*", re.ASCII)
_BYTECODE_MAGIC = b"ML\xefR"
_PICKLE_SUFFIXES = (".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".bin")


def detect(source: Any, choices: Choices) -> tuple[Frontend, Any]:
    """The frontend for what `open_source` returned, and the source in the form that it takes."""
    if isinstance(source, Text):
        if isinstance(source.text, str) and has_gpu_operations(source.text):
            return frontend_named("air"), source
        from occ.frontends.common.parsing import parse_file

        source = parse_file(source, choices.entry)
        name = source.family if source.family in ("torch", "onnx") else "mlir"
        return frontend_named(name), source
    if choices.entry:
        raise UsageError("--entry picks a function of an MLIR file, and this model is not one")
    name = format_of(source) or framework_of(source, choices.examples) or "onnx"
    return frontend_named(name), source


def frontend_named(name: str) -> Frontend:
    return pkgutil.resolve_name(f"occ.frontends.{_FRONTENDS[name]}")()


def format_of(source: Any) -> str | None:
    """The name of the frontend that a path stands for. None if it is not such a path."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = Path(source)
    if os.path.isfile(path / "config.json"):
        return "hub"
    return _SUFFIXES.get(path.suffix.lower()) or ("hub" if _is_hub_name(path) else None)


def _is_hub_name(path: Path) -> bool:
    """A mistyped path is not sent anywhere: not one with a suffix, nor one in a folder here."""
    is_local = os.path.lexists(path.parts[0]) if path.parts else True
    return bool(_HUB_NAME.fullmatch(path.as_posix())) and not (
        path.suffix[1:].isalpha() or is_local
    )


def stem_of(path: Path) -> str:
    """A folder's name and a name on the hub may have dots."""
    return path.stem if path.suffix.lower() in _SUFFIXES else Path(os.path.abspath(path)).name


def framework_of(source: Any, examples: Any) -> str | None:
    """Whether a Python object is "torch"'s, "jax"'s or neither's, found without importing them."""
    if own := _owner(source):
        return own
    if not callable(source):
        return None
    for leaf in (getattr(source, "__self__", None), *_leaves(examples)):
        if owner := _owner(leaf):
            return owner
    # NumPy's arrays are what a JAX function takes, and not what a PyTorch one does.
    return "torch" if "torch" in sys.modules and "jax" not in sys.modules else "jax"


def open_source(source: Any) -> Any:
    """Checks a model's file, and reads it if it is MLIR. Any other source is left as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(source)
    if format_of(path) != "hub" or (path.suffix.lower() in _SUFFIXES and not path.is_dir()):
        _check_file(path)
    return decode(path.read_bytes(), path) if format_of(path) == "mlir" else path


def decode(data: bytes, path: Path) -> Text:
    if data.startswith(_BYTECODE_MAGIC):
        return Text(data, path)
    try:
        return Text(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read(), path)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise OccError(f"{path}:{line}: the file is not text in UTF-8") from None


def _check_file(path: Path) -> None:
    """Refuses the files that people mistake for a model."""
    if path.is_dir():
        models = sorted(path.glob("*.onnx")) or sorted(path.glob("onnx/*.onnx"))
        raise OccError(f"{path}: is a folder, not a model", str(models[0]) if models else None)
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise OccError(f"{path}: {error.strerror}") from None
    if not start:
        raise OccError(f"{path}: the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise OccError(f"{path}: is a Git LFS pointer, not the model itself", "git lfs pull")
    is_archive = start.startswith(b"PK\3\4") and format_of(path) != "torch"
    if path.suffix.lower() in _PICKLE_SUFFIXES or is_archive or start.startswith(b"\x80"):
        raise OccError(
            f"{path}: looks like a pickle or a checkpoint, which occ does not open",
            "load it in Python, and save a .pt2 with torch.export.save, or use torch.onnx.export",
        )
    if format_of(path) is None:
        raise OccError(f"{path}: occ reads {', '.join(_SUFFIXES)} files, told apart by suffix")


def _owner(value: Any) -> str | None:
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((_PACKAGES[name] for name in packages if name in _PACKAGES), None)


def _leaves(tree: Any) -> Iterator[Any]:
    if isinstance(tree, Mapping | list | tuple):
        for child in tree.values() if isinstance(tree, Mapping) else tree:
            yield from _leaves(child)
    else:
        yield tree
