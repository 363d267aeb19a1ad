"""A model's C API, and one context of it, through ctypes."""

import ctypes
import math
import weakref
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int32, c_int64, c_void_p

import numpy as np

from occ.abi.element_types import numpy_dtype
from occ.abi.signature import Signature, TensorSpec
from occ.errors import OccError

Shape = tuple[int, ...]

_BAD_OUTPUT = 2
_REMEMBERED_SHAPES = 1024
_LINE_BYTES, _ALIGNED_FROM_BYTES = 64, 1 << 16


class Api:
    """The functions of one model. `owner` keeps their code in memory."""

    def __init__(self, address_of: Callable[[str], int], name: str, owner: object) -> None:
        self.create = CFUNCTYPE(c_void_p, c_int)(address_of(f"{name}_create"))
        self.run = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)(address_of(f"{name}_run"))
        self._destroy = CFUNCTYPE(None, c_void_p)(address_of(f"{name}_destroy"))
        self._error = CFUNCTYPE(c_char_p, c_void_p)(address_of(f"{name}_error"))
        self._owner = owner

    def destroy(self, context: int) -> None:
        self._destroy(context)

    def error(self, context: int | None) -> str:
        return self._error(context).decode(errors="replace")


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


class Context:
    """Runs a model, for one thread at a time.

    Outputs are written straight into new arrays wherever their shapes can be foreseen: because
    they are static, or from an earlier run on inputs of the same shapes.
    """

    def __init__(self, api: Api, signature: Signature, threads: int) -> None:
        self._api, self._handle = api, api.create(threads)
        if not self._handle:
            raise OccError(api.error(None))
        # Unlike __del__, this holds on to the code even if both are garbage in the same cycle.
        weakref.finalize(self, api.destroy, self._handle).atexit = False
        self._inputs, self._outputs = _Tensors(signature.inputs), _Tensors(signature.outputs)
        self._dtypes = [numpy_dtype(spec.dtype) for spec in signature.outputs]
        self._static = [_static_shape(spec) for spec in signature.outputs]
        self._foreseen: dict[tuple[Shape, ...], Sequence[Shape | None]] = {}
        self._learning = None in self._static

    def run(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        """`arrays` are dense and have the model's element types."""
        shapes = [array.shape for array in arrays]
        self._inputs.describe(shapes)
        for tensor, array in zip(self._inputs.items, arrays):
            tensor.data = _address(array)
        if not self._learning:
            return self._run_into(self._static)

        key = tuple(shapes)
        results = self._run_into(self._foreseen.get(key, self._static))
        if len(self._foreseen) >= _REMEMBERED_SHAPES:
            self._foreseen.clear()
        self._foreseen[key] = [result.shape for result in results]
        return results

    def _run_into(self, shapes: Sequence[Shape | None]) -> list[np.ndarray]:
        outputs = self._outputs
        outputs.describe([shape or () for shape in shapes])
        results: list = []
        for tensor, shape, dtype in zip(outputs.items, shapes, self._dtypes):
            results.append(result := None if shape is None else _new_array(shape, dtype))
            tensor.data = None if result is None else _address(result)
        if None in shapes:
            outputs.forget_shapes()  # the run puts its own in their place

        status = self._api.run(self._handle, self._inputs.address, outputs.address)
        if status == _BAD_OUTPUT and shapes is not self._static:
            self._learning = False  # a shape depends on the inputs' values
            return self._run_into(self._static)
        if status:
            raise OccError(self._api.error(self._handle))
        for index, result in enumerate(results):
            if result is None:
                results[index] = _copy_out(outputs.items[index], self._dtypes[index])
        return results


def _address(array: np.ndarray) -> int:
    """`array.ctypes.data`, five times as fast: NumPy's C ABI puts it after the object's header."""
    return c_void_p.from_address(id(array) + object.__basicsize__).value or 0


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
