"""Calls an entry of a model's C API on NumPy arrays."""

import ctypes
import math
from collections.abc import Sequence
from ctypes import POINTER, c_int32, c_int64, c_void_p

import numpy as np

from occ.abi.element_types import numpy_dtype
from occ.abi.signature import Signature, TensorSpec
from occ.runtime.api import Handle
from occ.runtime.device_tensors import DeviceTensor

Shape = tuple[int, ...]
Input = np.ndarray | DeviceTensor

_BAD_OUTPUT = 2
_REMEMBERED_SHAPES = 1024
_MAX_BUFFERED_BYTES = 4096
_LINE_BYTES, _ALIGNED_FROM_BYTES = 64, 1 << 16
_pointer_at, _HEADER_BYTES = c_void_p.from_address, object.__basicsize__


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
    )


class _Tensors:
    """An array of `occ_tensor`, reused from run to run because ctypes is slow to build one."""

    def __init__(self, specs: Sequence[TensorSpec]) -> None:
        array = (_Tensor * len(specs))(*(_Tensor(None, spec.dtype) for spec in specs))
        self._array, self.address, self.items = array, ctypes.addressof(array), list(array)
        self._shapes: list[Shape] | None = None

    def describe(self, shapes: list[Shape]) -> None:
        if shapes != self._shapes:
            self._shapes = None  # in case this is interrupted
            for tensor, shape in zip(self.items, shapes):
                tensor.rank, tensor.shape = len(shape), (c_int64 * len(shape))(*shape)
            self._shapes = shapes

    def forget_shapes(self) -> None:
        self._shapes = None


class Calls:
    """Runs one entry in one context, for one thread at a time.

    Outputs are written straight into new arrays wherever their shapes can be foreseen: because
    they are static, or from an earlier run on inputs of the same shapes. While the inputs' shapes
    stay the same, small outputs are copied from buffers instead, which takes fewer steps of Python.
    """

    def __init__(self, handle: Handle, entry: int, signature: Signature, has_state: bool) -> None:
        self._handle = handle
        self._inputs, self._outputs = _Tensors(signature.inputs), _Tensors(signature.outputs)
        self._dtypes = [numpy_dtype(spec.dtype) for spec in signature.outputs]
        self._static = [_static_shape(spec) for spec in signature.outputs]
        self._foreseen: dict[tuple[Shape, ...], Sequence[Shape | None]] = {}
        # A wrong guess means a second run, which state may not allow.
        self._learning = None in self._static and not has_state
        self._last_shapes: list[Shape] | None = None
        self._buffers: list[np.ndarray] | None = None  # where the outputs' structs point
        addresses = self._inputs.address, self._outputs.address
        self._call = handle.api.runner(handle.address, entry, *addresses)

    def run(self, arrays: Sequence[Input]) -> list[np.ndarray]:
        """`arrays` are dense and have the model's element types."""
        shapes = []
        for tensor, array in zip(self._inputs.items, arrays):
            tensor.data = array.address if isinstance(array, DeviceTensor) else _address(array)
            shapes.append(array.shape)
        if (is_repeated := shapes == self._last_shapes) and (buffers := self._buffers):
            if not (status := self._call()):
                return list(map(np.ndarray.copy, buffers))
            if status != _BAD_OUTPUT:
                self._handle.check(status)

        self._last_shapes = self._buffers = None
        self._inputs.describe(shapes)
        results = self._run_into(self._foreseen.get(key := tuple(shapes), self._static))
        if self._learning:
            if len(self._foreseen) >= _REMEMBERED_SHAPES:
                self._foreseen.clear()
            self._foreseen[key] = [result.shape for result in results]
        is_foreseen = is_repeated and (self._learning or None not in self._static)
        if is_foreseen and sum(result.nbytes for result in results) <= _MAX_BUFFERED_BYTES:
            self._buffer(results)
        self._last_shapes = shapes
        return results

    def _buffer(self, results: Sequence[np.ndarray]) -> None:
        buffers = list(map(np.empty_like, results))
        self._outputs.describe([buffer.shape for buffer in buffers])
        for tensor, buffer in zip(self._outputs.items, buffers):
            tensor.data = _address(buffer)
        self._buffers = buffers

    def _run_into(self, shapes: Sequence[Shape | None]) -> list[np.ndarray]:
        outputs = self._outputs
        outputs.describe([shape or () for shape in shapes])
        results: list = []
        for tensor, shape, dtype in zip(outputs.items, shapes, self._dtypes):
            results.append(result := None if shape is None else _new_array(shape, dtype))
            tensor.data = None if result is None else _address(result)
        if None in shapes:
            outputs.forget_shapes()  # the run puts its own in their place

        status = self._call()
        if status == _BAD_OUTPUT and shapes is not self._static:
            self._learning = False  # a shape depends on the inputs' values
            self._foreseen.clear()
            return self._run_into(self._static)
        self._handle.check(status)
        for index, result in enumerate(results):
            if result is None:
                results[index] = _copy_out(outputs.items[index], self._dtypes[index])
        return results


def _address(array: np.ndarray) -> int:
    """`array.ctypes.data`, five times as fast: NumPy's C ABI puts it after the object's header."""
    return _pointer_at(id(array) + _HEADER_BYTES).value or 0


def _new_array(shape: Shape, dtype: np.dtype) -> np.ndarray:
    """A large one starts on a cache line, or every vector store would touch two."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < _ALIGNED_FROM_BYTES:
        return np.empty(shape, dtype)
    memory = np.empty(nbytes + _LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -_address(memory) % _LINE_BYTES)


def _static_shape(spec: TensorSpec) -> Shape | None:
    sizes = tuple(dim for dim in spec.shape if not isinstance(dim, str))
    return sizes if len(sizes) == len(spec.shape) else None


def _copy_out(tensor: _Tensor, dtype: np.dtype) -> np.ndarray:
    shape = tensor.shape[: tensor.rank]
    result = np.empty(shape, dtype)
    ctypes.memmove(_address(result), tensor.data, math.prod(shape) * dtype.itemsize)
    return result
