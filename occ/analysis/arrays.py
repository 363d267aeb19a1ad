"""Inputs and outputs in .npy and .npz files."""

import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from occ.abi.element_types import numpy_dtype
from occ.abi.signature import Signature, TensorSpec
from occ.driver.staging import check_destination, replacing
from occ.errors import OccError, UsageError

Arrays = dict[str, np.ndarray]


def read_inputs(arguments: Sequence[str], signature: Signature) -> Arrays:
    """Each argument is an .npz of named arrays, `NAME=FILE.npy`, or an .npy for the next input."""
    specs = {spec.name: spec for spec in signature.inputs}
    inputs: Arrays = {}
    unnamed = []
    for argument in arguments:
        name, path = _split(argument, list(specs))
        content = _read(path)
        if isinstance(content, dict) and name:
            raise UsageError(f"{path}: an .npz file names its own arrays", f"--input {path}")
        named = content if isinstance(content, dict) else {name: content} if name else {}
        for key, array in named.items():
            if key not in specs:
                raise OccError(f"{path}: the model has no input '{key}'", ", ".join(specs))
            if inputs.setdefault(key, array) is not array:
                raise UsageError(f"{path}: input '{key}' is given twice")
        if not name and not isinstance(content, dict):
            unnamed.append(content)
    left = [name for name in specs if name not in inputs]
    if len(unnamed) > len(left):
        raise UsageError(f"too many inputs: the model takes {', '.join(specs) or 'none'}")
    if missing := left[len(unnamed) :]:
        raise UsageError(f"input '{missing[0]}' is not given", f"--input {missing[0]}=FILE.npy")
    inputs |= zip(left, unnamed)
    return {name: _typed(inputs[name], numpy_dtype(spec.dtype)) for name, spec in specs.items()}


def read_arrays(path: Path, specs: Sequence[TensorSpec]) -> Arrays:
    """All of an .npz file's, with the types of those that `specs` name."""
    if not isinstance(content := _read(path), dict):
        raise OccError(f"{path}: it must be an .npz file, which names its arrays")
    dtypes = {spec.name: numpy_dtype(spec.dtype) for spec in specs}
    return {name: _typed(x, dtypes.get(name, x.dtype)) for name, x in content.items()}


def input_paths(arguments: Sequence[str], signature: Signature) -> list[Path]:
    return [_split(each, [spec.name for spec in signature.inputs])[1] for each in arguments]


def check_output_file(path: Path) -> None:
    if path.suffix.lower() not in (".npy", ".npz"):
        raise UsageError(f"{path}: outputs go in an .npz file, or a single one in an .npy")
    check_destination(path)


def write_outputs(path: Path, outputs: Mapping[str, np.ndarray]) -> None:
    single = path.suffix.lower() == ".npy"
    if single and len(outputs) != 1:
        message = f"{path}: the model has {len(outputs)} outputs, and an .npy file holds one"
        raise UsageError(message, f"-o {path.with_suffix('.npz')}")
    with replacing(path) as scratch, scratch.open("wb") as file:
        if single:
            np.save(file, _storable(*outputs.values()))
            return
        # Not np.savez, whose own parameters would capture an output called `file`.
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, _storable(array))


def _split(argument: str, names: Sequence[str]) -> tuple[str, Path]:
    if "=" not in argument or Path(argument).exists():
        return "", Path(argument)
    matching = (name for name in names if argument.startswith(f"{name}="))
    name = max(matching, key=len, default=argument.partition("=")[0])
    return name, Path(argument[len(name) + 1 :]).expanduser()


def _read(path: Path) -> np.ndarray | Arrays:
    try:
        with path.open("rb") as file:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            return {name: np.asarray(array) for name, array in content.items()}
    except OSError as error:
        raise OccError(f"{path}: {error.strerror or error}") from None
    except (EOFError, MemoryError, TokenError, ValueError, zipfile.BadZipFile, zlib.error):
        raise OccError(f"{path}: not a complete .npy or .npz file of numbers") from None


# NumPy's files have no name for bfloat16 and the like, and hold them as opaque bytes.
def _storable(array: np.ndarray) -> np.ndarray:
    return array.view(f"V{array.itemsize}") if array.dtype.isbuiltin == 2 else array


def _typed(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    opaque = dtype.isbuiltin == 2 and array.dtype == np.dtype(f"V{dtype.itemsize}")
    return array.view(dtype) if opaque else array
