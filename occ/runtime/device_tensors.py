"""Finds where a tensor lies in a GPU's memory, through DLPack."""

import ctypes
import math
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_void_p, py_object
from dataclasses import dataclass
from typing import Any

from occ.runtime.tensors import plain

# DLPack's kinds of device, each with its driver and its number for the default stream. A run waits
# for that stream, and the tensor's library makes that wait for the tensor.
_DEVICES = {2: ("CUDA", 1), 13: ("CUDA", 1), 10: ("HIP", 0)}
_TYPES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
_TYPES |= {10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz"}

_pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_int64),
    )


@dataclass(frozen=True)
class DeviceTensor:
    address: int
    shape: tuple[int, ...]
    type_name: str
    nbytes: int
    capsule: object  # which keeps the memory

    def overlaps(self, other: "DeviceTensor") -> bool:
        ends = self.address + self.nbytes, other.address + other.nbytes
        return max(self.address, other.address) < min(ends)


def device_tensor(value: Any, driver: str) -> DeviceTensor | None:
    """None unless it is in that driver's memory. Raises ValueError if it is not dense."""
    kind = int(value.__dlpack_device__()[0]) if hasattr(value, "__dlpack__") else None
    if kind not in _DEVICES or _DEVICES[kind][0] != driver:
        return None
    capsule = plain(value).__dlpack__(stream=_DEVICES[kind][1])
    found = _DLTensor.from_address(_pointer_in(capsule, b"dltensor"))
    shape = tuple(found.shape[: found.rank])
    for axis, size in enumerate(shape if found.strides and all(shape) else ()):
        if size > 1 and found.strides[axis] != math.prod(shape[axis + 1 :]):
            raise ValueError("it is on a GPU, and so must be contiguous")
    name = _TYPES.get(found.code, "an unknown type").format(found.bits)
    nbytes = math.prod(shape) * found.bits // 8
    return DeviceTensor((found.data or 0) + found.byte_offset, shape, name, nbytes, capsule)
