"""Reads a model's file, leaving its large weights where they lie."""

import io
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import onnx.parser
from google.protobuf.message import DecodeError

from occ.errors import OccError

_LARGE_BYTES = 4096
_LFS_POINTER = b"version https://git-lfs"
_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5


@dataclass(frozen=True)
class ModelFile:
    """`raw_data` holds, by name, the bytes that were left out of the main graph's initializers."""

    model: onnx.ModelProto
    path: Path | None = None
    raw_data: dict[str, memoryview] = field(default_factory=dict)


def read_model(source: Path | onnx.ModelProto) -> ModelFile:
    file = ModelFile(source) if isinstance(source, onnx.ModelProto) else _read_file(source)
    if not file.model.HasField("graph"):
        raise OccError("not an ONNX model: it has no graph")
    if not file.model.opset_import:
        raise OccError("the model names no opset", "check that the file is complete")
    return file


def map_file(path: Path) -> memoryview:
    with path.open("rb") as file:
        empty = not path.stat().st_size
        return memoryview(b"" if empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _read_file(path: Path) -> ModelFile:
    try:
        data = map_file(path)
    except OSError as error:
        raise OccError(f"cannot read it: {error.strerror}") from error
    if not data:
        raise OccError("the file is empty")
    if data[: len(_LFS_POINTER)] == _LFS_POINTER:
        raise OccError("this is a Git LFS pointer, not the model itself", "git lfs pull")
    if path.suffix.lower() == ".onnxtxt":
        return ModelFile(_parse_text(data), path)
    try:
        return _parse_binary(data, path)
    except (DecodeError, UnicodeDecodeError) as error:
        raise OccError("not an ONNX model, or one that is cut short or damaged") from error


def _parse_text(data: memoryview) -> onnx.ModelProto:
    try:
        return onnx.parser.parse_model(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read())
    except (onnx.parser.ParseError, DecodeError, ValueError, IndexError, RuntimeError) as error:
        detail = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise OccError(f"not valid ONNX text: {' '.join(detail.split())}") from error


def _parse_binary(data: memoryview, path: Path) -> ModelFile:
    """Protobuf would copy every weight, so it is given the messages without them."""
    file = ModelFile(onnx.ModelProto(), path)
    for graph in _merge_except(file.model, data, _GRAPH):
        for initializer in _merge_except(file.model.graph, graph, _INITIALIZER, smallest=0):
            tensor = file.model.graph.initializer.add()
            for raw_data in _merge_except(tensor, initializer, _RAW_DATA):
                file.raw_data[tensor.name] = raw_data
    return file


def _merge_except(
    message: onnx.ModelProto | onnx.GraphProto | onnx.TensorProto,
    data: memoryview,
    number: int,
    smallest: int = _LARGE_BYTES,
) -> list[memoryview]:
    """Parses `data` into `message`, but for the large fields of one number, which it returns."""
    kept, skipped, resume = [], [], 0
    for tag, start, payload, end in _fields(data):
        if tag == (number << 3 | _BYTES) and end - payload >= smallest:
            kept.append(data[resume:start])
            skipped.append(data[payload:end])
            resume = end
    message.MergeFromString(b"".join([*kept, data[resume:]]))
    return skipped


def _fields(data: memoryview) -> Iterator[tuple[int, int, int, int]]:
    """Each field's tag, and the offsets of its start, its payload and its end."""
    start = 0
    while start < len(data):
        tag, payload = _varint(data, start)
        if tag & 7 == _BYTES:
            length, payload = _varint(data, payload)
            end = payload + length
        elif tag & 7 == _VARINT:
            end = _varint(data, payload)[1]
        else:
            end = payload + {_FIXED64: 8, _FIXED32: 4}.get(tag & 7, len(data))
        if end > len(data) or tag < 8:
            raise DecodeError
        yield tag, start, payload, end
        start = end


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    value = 0
    for position, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * position
        if byte < 0x80:
            return value, start + position + 1
    raise DecodeError
