"""Finds a model's external data, and keeps it from being any other file of the user's."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import Message

from occ.errors import OccError

_BLOBS = "blobs"


def external_tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Tensors may be anywhere: among initializers, attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL:
            yield message
    elif not isinstance(message, onnx.ValueInfoProto):
        for descriptor, value in message.ListFields():
            if descriptor.message_type:
                for child in [value] if isinstance(value, Message) else value:
                    yield from external_tensors(child)


def external_locations(model: onnx.ModelProto) -> list[str]:
    entries = (entry for tensor in external_tensors(model) for entry in tensor.external_data)
    return list(dict.fromkeys(os.fsdecode(e.value) for e in entries if e.key == "location"))


def locate(model: Path, location: str) -> Path:
    """A link may lead only beside the model, or to where the model's own link leads."""
    named = model.parent / location
    path = Path(os.path.realpath(named))
    beside_model = path.is_relative_to(model.parent.resolve())
    escapes = os.path.isabs(location) or ".." in Path(location).parts
    if escapes or not (beside_model or (named.is_symlink() and _is_stored_with(model, path))):
        raise OccError(f"its external data {location!r} lies outside the model's folder")
    if not path.is_file():
        raise OccError(f"its external data {location!r} is missing from {named.parent}")
    return path


def _is_stored_with(model: Path, data: Path) -> bool:
    """The Hugging Face cache keeps each file as a link to `<cache>/<repository>/blobs/<hash>`.

    That is the file itself, or another link to `<cache>/blobs/<2 hex digits>/<hash>`.
    """
    if data.parent == model.resolve().parent:
        return True
    stores = {store for link in _links_from(model) if (store := _store_of(link))}
    if data.parent in stores:
        return True
    shared = {(store.parent.parent / _BLOBS).resolve() for store in stores}
    return _store_of(data) in stores | shared and data.parent.name != _BLOBS


def _store_of(blob: Path) -> Path | None:
    folder = blob.parent.parent if re.fullmatch("[0-9a-f]{2}", blob.parent.name) else blob.parent
    return folder if folder.name == _BLOBS else None


def _links_from(path: Path) -> Iterator[Path]:
    while path.is_symlink():
        path = path.parent / path.readlink()
        path = path.parent.resolve() / path.name
        yield path
