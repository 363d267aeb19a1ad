"""Finds a model's files, and downloads them if it is named by its place on the hub."""

import json
from pathlib import Path

from occ.errors import OccError, cause_of

CONFIG = "config.json"
_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
# No code and no pickle is downloaded.
_SMALL_FILES = ("*.json", "*.jinja", "vocab.txt", "merges.txt", "spiece.model", "tokenizer.model")


def located(source: Path) -> Path:
    if source.exists():
        return source
    from huggingface_hub import snapshot_download

    try:
        wanted = [*_SMALL_FILES, "model*.safetensors"]
        return Path(
            snapshot_download(source.as_posix(), allow_patterns=wanted, ignore_patterns="*/*")
        )
    except Exception as error:  # of the network, the server, the name or the disk
        cause = cause_of(error)
        raise OccError(
            f"No such file or directory, and it cannot be downloaded from the hub: {cause}",
            "check the name and the network, and for a gated model `hf auth login`",
        ) from None


def shards_of(folder: Path) -> list[Path]:
    if (folder / _WHOLE).is_file():
        return [folder / _WHOLE]
    if not (folder / _INDEX).is_file():
        raise OccError(
            f"it has no {_WHOLE}, and occ does not open weights that are pickled",
            "load it in Python, and write it with save_pretrained",
        )
    try:
        names = sorted(set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values()))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise OccError(f"{_INDEX} is damaged") from None
    for name in names:
        if (
            not isinstance(name, str)
            or Path(name).name != name
            or Path(name).suffix != ".safetensors"
        ):
            raise OccError(f"{_INDEX} names {name!r}, which is no safetensors file beside it")
        if not (folder / name).is_file():
            raise OccError(f"the shard {name} is missing", "download it again")
    return [folder / name for name in names]


def files_in(source: Path) -> list[Path]:
    """Those that a compile may read, beside the source itself."""
    if not source.is_dir():
        return []
    found = {path for pattern in (*_SMALL_FILES, "*.safetensors") for path in source.glob(pattern)}
    return sorted(found)
