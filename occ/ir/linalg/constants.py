"""Turns a module's globals and tensor attributes into weights."""

import re
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from occ.errors import OccError
from occ.ir import index
from occ.ir.linalg.types import find_type, storage_dtype, with_kind
from occ.ir.linalg.values import Unsupported
from occ.ir.mlir import Module, Type, ir
from occ.ir.scalar import Load, Scalar, Tensor, const
from occ.ir.weights import Weight

_BLOB = re.compile(r'^ +("[^"\n]*"|[^\s:]+): "0x([0-9A-F]*)"', re.MULTILINE)
_BLOB_HEADER = 4  # bytes that give the alignment
_DENSE = re.compile(r'dense<(?:"0x([0-9A-F]*)"|([^>]*))>')
_NUMBER = re.compile(r"[^\s,\[\]()]+")
_RESOURCE = re.compile(r"dense_resource<(.*)> :")


class Constants:
    def __init__(self, module: Module, weights: Mapping[str, Weight], path: str) -> None:
        self.symbols = ir.SymbolTable(module.operation)
        self.tensors: dict[Tensor, Weight] = {}
        self.uniform: dict[Tensor, Scalar] = {}  # computed tensors whose elements are one number
        self._module, self._weights, self._path = module, dict(weights), path

    def of_global(self, name: str, type_: Type) -> Weight:
        attributes = self.symbols[name].attributes
        if name not in self._weights:
            value = attributes["value"] if "value" in attributes else None  # noqa: SIM401
            self._weights[name] = self.of_attribute(name, value, type_)
        weight = self._weights[name]
        dtype, shape = _layout(type_)
        if (with_kind(weight.dtype, "i"), weight.shape) != (with_kind(dtype, "i"), shape):
            stored = "x".join(map(str, (*weight.shape, weight.dtype)))
            raise OccError(f"{self._path}: @{name} is a {type_}, but its weight is {stored}")
        return weight

    def of_attribute(self, name: str, value: ir.Attribute | None, type_: Type) -> Weight:
        dtype, shape = _layout(type_)
        if isinstance(value, ir.DenseElementsAttr) and (element := find_type(type_.element_type)):
            if element.numpy == dtype:
                return Weight.of(name, np.array(value).astype(dtype, copy=False).reshape(shape))
            array = printed_elements(str(value), element.numpy, shape)
            assert array is not None
            return Weight.of(name, array.view(dtype))
        if value is not None and str(value).startswith("sparse<"):
            raise Unsupported
        key = _RESOURCE.match(str(value))
        data = self._blobs.get(key[1]) if key else None
        name = key[1].strip('"') if key else name

        def load() -> np.ndarray:
            if data is None:
                raise OccError(f"{self._path}: the file holds no data for the constant '{name}'")
            raw = bytes.fromhex(data)[_BLOB_HEADER:]
            if len(raw) != weight.nbytes:
                cause = f"has {len(raw)} bytes, not {weight.nbytes}"
                raise OccError(f"{self._path}: the constant '{name}' {cause}")
            return np.frombuffer(raw, dtype).reshape(shape)

        weight = Weight(name, dtype, shape, load)
        return weight

    def element(self, load: Load) -> Scalar:
        """The number that a load reads, if that is known."""
        weight, offset = self.tensors.get(load.tensor), load.offset
        if weight and isinstance(offset, int) and index.is_within(offset, load.tensor.size):
            return const(weight.load().flat[offset], load.dtype)
        return load

    @cached_property
    def _blobs(self) -> dict[str, str]:
        """The bindings cannot read a resource, but they print it."""
        text = self._module.operation.get_asm(assume_verified=True)
        return dict(_BLOB.findall(text.rpartition("\n{-#")[2]))


def printed_elements(text: str, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray | None:
    """The first `dense<...>` in the text. The bindings give no buffer of a narrow type."""
    if (dense := _DENSE.search(text)) is None:
        return None
    part = np.finfo(dtype).dtype if dtype.kind == "c" else dtype

    def number(token: str) -> np.ndarray:
        if token.startswith("0x"):
            return np.array(int(token, 16), f"u{part.itemsize}").view(part)
        return np.array(float(token)).astype(part)

    if dense[1] is not None:
        flat = np.frombuffer(bytes.fromhex(dense[1]), dtype)
    else:
        flat = np.array(list(map(number, _NUMBER.findall(dense[2]))), part).view(dtype)
    return np.full(shape, flat[0], dtype) if flat.size == 1 else flat.reshape(shape)


def _layout(type_: Type) -> tuple[np.dtype, tuple[int, ...]]:
    is_static = isinstance(type_, ir.RankedTensorType | ir.MemRefType) and type_.has_static_shape
    if not is_static or (dtype := storage_dtype(type_.element_type)) is None:
        raise Unsupported
    return dtype, tuple(type_.shape)
