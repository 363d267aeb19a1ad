"""Turns a model's stored tensors into weights that are read only when they are needed."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from occ.abi.element_types import ElementType
from occ.errors import OccError
from occ.frontends.onnx.element_types import element_type
from occ.frontends.onnx.external_data import locate
from occ.frontends.onnx.model_file import map_file
from occ.ir.weights import Weight
from occ.ops.limits import MAX_DENSE_BYTES, check_shape


class TensorReader:
    """External data is looked for beside `model_path`."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._files: dict[str, memoryview] = {}

    def read(
        self, proto: TensorProto | SparseTensorProto, name: str, raw: memoryview | None = None
    ) -> tuple[Weight, ElementType]:
        shape = tuple(proto.dims)
        check_shape(shape)
        if isinstance(proto, SparseTensorProto):
            return self._read_sparse(proto, name)
        type = element_type(proto.data_type)
        load = self._loader(proto, type, raw)
        return Weight(name, type.numpy, shape, load), type

    def _loader(
        self, proto: TensorProto, type: ElementType, raw: memoryview | None
    ) -> Callable[[], np.ndarray]:
        shape = tuple(proto.dims)
        bits = type.bits
        nbytes = _byte_count(proto)
        if proto.data_location == TensorProto.EXTERNAL:
            raw = self.external(proto)
        if raw is None and not proto.HasField("raw_data"):
            try:
                array = numpy_helper.to_array(proto)
            except (ValueError, TypeError) as error:
                raise OccError(f"its data does not fill the shape {list(shape)}") from error
            return lambda: array

        def data() -> np.ndarray:
            # Protobuf hands out a copy each time, which is not worth keeping.
            return np.frombuffer(proto.raw_data if raw is None else raw, np.uint8)

        if (found := data().size) != nbytes:
            raise OccError(f"it has {found} bytes, but {type} {list(shape)} takes {nbytes}")
        if bits < 8:
            return lambda: _unpack(data(), bits, math.prod(shape)).view(type.numpy).reshape(shape)
        if type.code == TensorProto.BOOL:
            return lambda: data().astype(bool).reshape(shape)
        return lambda: data().view(type.numpy).reshape(shape)

    def external(self, proto: TensorProto) -> memoryview:
        entries = {entry.key: entry.value for entry in proto.external_data}
        location = entries.get("location", "")
        numbers = entries.get("offset", "0"), entries.get("length", str(_byte_count(proto)))
        if not all(isinstance(n, str) and n.isdecimal() and len(n) < 20 for n in numbers):
            raise OccError("its external data has a bad offset or length")
        offset, length = map(int, numbers)
        if self._model_path is None:
            raise OccError("its data is in an external file", "compile the model by its path")
        if location not in self._files:
            try:
                self._files[location] = map_file(locate(self._model_path, location))
            except (OSError, ValueError, TypeError) as error:
                cause = getattr(error, "strerror", error)
                raise OccError(f"cannot read its external data {location!r}: {cause}") from error
        if offset + length > len(self._files[location]):
            raise OccError(f"its external data {location!r} is cut short")
        return self._files[location][offset : offset + length]

    def _read_sparse(self, proto: SparseTensorProto, name: str) -> tuple[Weight, ElementType]:
        shape = tuple(proto.dims)
        values, type = self.read(proto.values, name)
        indices = self.read(proto.indices, name)[0].load()
        if math.prod(shape) * type.held.itemsize > MAX_DENSE_BYTES:
            raise OccError(f"once dense, it is past the limit of {MAX_DENSE_BYTES:,} bytes")
        dense = np.zeros(shape, type.numpy)
        try:
            places = (indices,) if indices.ndim == 1 else tuple(indices.T)
            offsets = np.ravel_multi_index(places, (dense.size,) if indices.ndim == 1 else shape)
            dense.reshape(-1)[offsets] = values.load()
        except (ValueError, TypeError) as error:
            raise OccError(f"its sparse indices do not fit the shape {list(shape)}") from error
        return Weight.of(name, dense), type


def _byte_count(proto: TensorProto) -> int:
    return -(-math.prod(proto.dims) * element_type(proto.data_type).bits // 8)


def _unpack(data: np.ndarray, bits: int, count: int) -> np.ndarray:
    """A byte for each code of a little-endian stream of bits."""
    if 8 % bits == 0:
        codes = data[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)
        return codes.reshape(-1)[:count] & (2**bits - 1)
    stream = np.unpackbits(data, count=count * bits, bitorder="little")
    return np.packbits(stream.reshape(count, bits), axis=1, bitorder="little")
