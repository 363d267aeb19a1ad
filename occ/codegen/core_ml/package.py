"""The files of a Core ML package: its specification, in Protocol Buffers, and its weights.

Fields go by their numbers in Model.proto and MIL.proto.
"""

import hashlib
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from occ.codegen.core_ml.values import INPUT, NUMBER, WEIGHT, Value
from occ.targets.neural_engine import LARGEST, SMALLEST

_SPECIFICATION_VERSION, _OPSET = 7, "CoreML6"  # macOS 13, the first whose arrays may be float16
_BOOL, _STRING, _FLOAT16, _INT32 = 1, 2, 10, 23
_FLOAT16_ARRAY = 0x10010
_WEIGHTS_FILE = "@model_path/weights/weight.bin"
_ALIGNMENT = 64  # of that file's header, and of each weight's record and data
_RECORD = struct.Struct("<IIQQ")  # a mark, the type, the size and the data's offset


def _varint(number: int) -> bytes:
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, *parts: bytes | str | int) -> bytes:
    if len(parts) == 1 and isinstance(parts[0], int):
        return _varint(number << 3) + _varint(parts[0])
    data = b"".join(
        x.encode() if isinstance(x, str) else _varint(x) if isinstance(x, int) else x for x in parts
    )
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _entry(number: int, key: str, *value: bytes) -> bytes:
    return _field(number, _field(1, key), _field(2, *value))


def _type(element: int, shape: Sequence[int]) -> bytes:
    sizes = (_field(3, _field(1, _field(1, size))) for size in shape)
    return _field(2, _field(1, _field(1, element), _field(2, len(shape)), *sizes))


def _immediate(x: Any) -> tuple[bytes, bytes]:
    """The type and the content of a parameter. A float is a float16."""
    if isinstance(x, float):
        x = math.copysign(min(max(abs(x), SMALLEST), LARGEST), x) if x and math.isfinite(x) else x
        type_, kind, data = _type(_FLOAT16, ()), 7, np.float16(x).tobytes()
    elif isinstance(x, str):
        type_, kind, data = _type(_STRING, ()), 4, x.encode()
    elif isinstance(x, bool):
        type_, kind, data = _type(_BOOL, ()), 3, _varint(x)
    else:
        type_, kind, data = (
            _type(_INT32, np.shape(x)),
            2,
            b"".join(map(_varint, np.ravel(x).tolist())),
        )
    return type_, _field(3, _field(1, _field(kind, _field(1, data))))


def _in_order(outputs: Sequence[Value]) -> Iterator[Value]:
    seen, stack = set[Value](), [(x, False) for x in reversed(outputs)]
    while stack:
        value, is_ready = stack.pop()
        if is_ready:
            yield value
        elif value not in seen:
            seen.add(value)
            stack += [(value, True), *((x, False) for x in reversed(value.operands))]


class Package:
    """Its inputs are called x0, x1 and so on, and its outputs y0, y1."""

    def __init__(self, outputs: Sequence[Value]) -> None:
        values = list(_in_order(outputs))
        self.inputs = [x for x in values if x.op == INPUT]
        self._names = {x: f"x{k}" for k, x in enumerate(self.inputs)}
        self._operations: list[bytes] = []
        self._weights: dict[int, Value] = {}  # by the offset of its record
        self.weights_bytes = _ALIGNMENT
        for value in values:
            self._names[value] = self._names.get(value) or self._define(value)
        for k, x in enumerate(outputs):
            self._add("identity", f"y{k}", _type(_FLOAT16, x.shape), {"x": [self._names[x]]})
        self.specification = self._model(outputs)

    def weights(self) -> np.ndarray:
        """A finite number that is too large for float16 becomes the largest, as a mask needs."""
        data = np.zeros(self.weights_bytes, np.uint8)
        struct.pack_into("<II", data.data, 0, len(self._weights), 2)  # and the format's version
        for offset, value in self._weights.items():
            exact = np.asarray(value["load"](), np.float32).ravel()
            halves = np.where(np.isinf(exact), exact, exact.clip(-LARGEST, LARGEST)).astype("<f2")
            _RECORD.pack_into(data.data, offset, 0xDEADBEEF, 1, halves.nbytes, offset + _ALIGNMENT)
            data[offset + _ALIGNMENT :][: halves.nbytes] = halves.view(np.uint8)
        return data

    @cached_property
    def digest(self) -> bytes:
        return digest_of(self.specification, self.weights().data).encode()

    def _define(self, value: Value) -> str:
        if value.op == NUMBER:
            return self._constant(*_immediate(float(value["value"])))
        type_ = _type(_BOOL if value.is_bool else _FLOAT16, value.shape)
        if value.op == WEIGHT:
            self._weights[offset := self.weights_bytes] = value
            self.weights_bytes += _ALIGNMENT * (1 + -(-2 * math.prod(value.shape) // _ALIGNMENT))
            return self._constant(type_, _field(5, _field(1, _WEIGHTS_FILE), _field(2, offset)))
        inputs = {
            key: [
                self._names[x] if isinstance(x, Value) else self._constant(*_immediate(x))
                for x in (given if isinstance(given, tuple) else (given,))
            ]
            for key, given in value.arguments.items()
        }
        return self._add(value.op, f"{value.op}_{len(self._operations)}", type_, inputs)

    def _constant(self, type_: bytes, content: bytes) -> str:
        name = f"const_{len(self._operations)}"
        return self._add("const", name, type_, {}, _entry(5, "val", type_, content))

    def _add(
        self, op: str, name: str, type_: bytes, inputs: Mapping[str, Sequence[str]], *more: bytes
    ) -> str:
        bound = (_entry(2, k, *(_field(1, _field(1, x)) for x in xs)) for k, xs in inputs.items())
        parts = _field(1, op), *bound, _field(3, _field(1, name), type_), *more
        self._operations.append(_field(3, *parts, _entry(5, "name", *_immediate(name))))
        return name

    def _model(self, outputs: Sequence[Value]) -> bytes:
        def feature(number: int, name: str, x: Value) -> bytes:
            array = _field(1, b"", *x.shape), _field(2, _FLOAT16_ARRAY)
            return _field(number, _field(1, name), _field(3, _field(5, *array)))

        names = [f"y{k}" for k in range(len(outputs))]
        features = [feature(1, self._names[x], x) for x in self.inputs]
        features += [feature(10, name, x) for name, x in zip(names, outputs)]
        function = (
            *(_field(1, _field(1, self._names[x]), _type(_FLOAT16, x.shape)) for x in self.inputs),
            _field(2, _OPSET),
            _entry(3, _OPSET, *(_field(2, name) for name in names), *self._operations),
        )
        program = _field(502, _field(1, 1), _entry(2, "main", *function))
        return _field(1, _SPECIFICATION_VERSION) + _field(2, *features) + program


def digest_of(specification: bytes, weights: bytes | memoryview) -> str:
    digest = hashlib.sha256(specification)
    digest.update(weights)
    return digest.hexdigest()
