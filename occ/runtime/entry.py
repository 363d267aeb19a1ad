"""From the arguments that Python passes to an entry, to the arrays that it takes, and back."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from occ.abi.element_types import numpy_dtype
from occ.abi.signature import Signature
from occ.abi.trees import Trees
from occ.errors import OccError
from occ.runtime.calls import Input
from occ.runtime.device_tensors import DeviceTensor, device_tensor
from occ.runtime.tensors import as_array, is_tensor

Run = Callable[[int, Sequence[Input]], list[np.ndarray]]  # the entry of that number


class Entry:
    def __init__(self, number: int, signature: Signature, driver: str | None) -> None:
        self.number, self.signature = number, signature
        self._take = partial(_on_device_or_dense, driver) if driver else _dense
        self.trees: Trees | None = None
        self._input_names = [spec.name for spec in signature.inputs]
        self._output_names = [spec.name for spec in signature.outputs]
        self._dtypes = [numpy_dtype(spec.dtype) for spec in signature.inputs]

    def by_name(self, run: Run, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        return dict(zip(self._output_names, self._run(run, self._in_order(inputs))))

    def as_function(self, run: Run, inputs: tuple[Any, ...], named: dict[str, Any]) -> Any:
        names, trees = self._input_names, self.trees
        is_flat = not named and len(inputs) == len(names)
        if trees:
            is_flat = is_flat and trees.is_plain and all(map(is_tensor, inputs))
            return trees.unflatten(
                self._run(run, inputs if is_flat else trees.flatten(inputs, named))
            )
        if is_flat:
            results = self._run(run, inputs)
        elif len(inputs) + len(named) == len(names):
            results = self._run(run, self._in_order(dict(zip(names, inputs)) | named))
        else:
            raise OccError(
                f"the model takes {len(names)} input(s) "
                f"({_listed(names)}), but was given {len(inputs) + len(named)}"
            )
        return results[0] if len(results) == 1 else tuple(results)

    def _in_order(self, inputs: Mapping[str, Any]) -> list[Any]:
        try:
            values = [inputs[name] for name in self._input_names]
        except (KeyError, TypeError, IndexError):
            raise self._wrong_names(inputs) from None
        if len(inputs) != len(values):
            raise self._wrong_names(inputs)
        return values

    def _run(self, run: Run, values: Sequence[Any]) -> list[np.ndarray]:
        arrays: list[Input] = list(map(self._take, values, self._dtypes, self._input_names))
        if not self.signature.written:
            return run(self.number, arrays)
        given = [x if isinstance(x, DeviceTensor) else as_array(v) for x, v in zip(arrays, values)]
        for position in self.signature.written:
            home, others = given[position], given[:position] + given[position + 1 :]
            if isinstance(home, np.ndarray) and not home.flags.writeable:
                arrays[position] = np.array(arrays[position])
            elif any(_share_memory(home, other) for other in others):
                raise OccError(
                    f"the model writes input '{self._input_names[position]}', "
                    "which shares its memory with another",
                    "pass a copy",
                )
        results = run(self.number, arrays)
        for home, used in ((given[k], arrays[k]) for k in self.signature.written):
            if (
                isinstance(home, np.ndarray)
                and home.flags.writeable
                and not _share_memory(home, used)
            ):
                home[...] = used
        return results

    def _wrong_names(self, inputs: object) -> OccError:
        expected = f"the model's inputs are {_listed(self._input_names)}"
        if not isinstance(inputs, Mapping):
            return OccError(f"run takes a dict, not {type(inputs).__name__}: {expected}")
        missing = [name for name in self._input_names if name not in inputs]
        unknown = [name for name in inputs if name not in self._input_names]
        faults = [
            f"{kind} input {_listed(names)}"
            for kind, names in (("missing", missing), ("unknown", unknown))
            if names
        ]
        return OccError(f"{' and '.join(faults)}: {expected}")


def find_entry(entries: Mapping[str, Entry], name: str | None) -> Entry:
    if name is None:
        return next(iter(entries.values()))
    if name not in entries:
        raise OccError(f"there is no entry '{name}'; the model has {_listed(entries)}")
    return entries[name]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names) or "none"


def _share_memory(a: Input, b: Input) -> bool:
    if isinstance(a, DeviceTensor):
        return isinstance(b, DeviceTensor) and a.overlaps(b)
    return isinstance(b, np.ndarray) and np.shares_memory(a, b)


def _on_device_or_dense(driver: str, value: Any, dtype: np.dtype, name: str) -> Input:
    try:
        tensor = device_tensor(value, driver)
    except (ValueError, BufferError) as error:
        raise OccError(f"input '{name}' cannot be used: {error}") from None
    if tensor and tensor.type_name != dtype.name:
        raise OccError(f"input '{name}' is {tensor.type_name}, but the model needs {dtype}")
    return tensor or _dense(value, dtype, name)


def _dense(value: Any, dtype: np.dtype, name: str) -> np.ndarray:
    if type(value) is np.ndarray and value.dtype == dtype and value.flags.carray:
        return value
    try:
        array = as_array(value)
        # Python's own numbers have no width to get wrong, though a float is still no integer.
        if type(value) in (list, tuple, int, float) and (
            array.dtype.kind in "iub" or (array.dtype.kind == "f" and dtype.kind not in "iub")
        ):
            array = np.asarray(value, dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise OccError(f"input '{name}' is not an array of {dtype}: {error}") from None
    if array.dtype != dtype and array.dtype.newbyteorder() != dtype:
        raise OccError(
            f"input '{name}' is {array.dtype}, but the model needs {dtype}", f".astype('{dtype}')"
        )
    return np.require(array, dtype, ("C_CONTIGUOUS", "ALIGNED"))
