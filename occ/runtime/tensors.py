"""Views other libraries' tensors as NumPy arrays, without importing those libraries."""

import sys
from typing import Any

import numpy as np

_DLPACK_CPU = (1, 3)  # ordinary and pinned memory


def is_tensor(value: Any) -> bool:
    return hasattr(value, "__dlpack__") or isinstance(value, np.generic)


def as_array(value: Any) -> np.ndarray:
    """Shares a tensor's memory. Raises ValueError for one that is not dense and on the CPU."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    if int(value.__dlpack_device__()[0]) not in _DLPACK_CPU:
        raise ValueError(f"it is on {value.device}, and must be moved to the CPU")
    try:
        return np.from_dlpack(value := plain(value))
    except (BufferError, RuntimeError) as error:
        # NumPy's DLPack knows neither bfloat16 nor float8.
        if not _is_torch(value):
            return np.asarray(value)
        import ml_dtypes

        if (dtype := getattr(ml_dtypes, str(value.dtype).removeprefix("torch."), None)) is None:
            raise ValueError(str(error)) from None
        bits = getattr(sys.modules["torch"], f"uint{8 * value.itemsize}")
        return np.from_dlpack(value.view(bits)).view(dtype)


def as_pairs(value: Any) -> np.ndarray:
    """A complex tensor, with a last axis for its two parts."""
    array = as_array(value)[..., None]
    return array.view(array.real.dtype)


def as_complex(pairs: np.ndarray) -> np.ndarray:
    return pairs.view(f"c{2 * pairs.itemsize}")[..., 0]


def plain(tensor: Any) -> Any:
    """Without what PyTorch keeps beside a tensor's memory, and DLPack cannot carry."""
    return tensor.detach().resolve_conj().resolve_neg() if _is_torch(tensor) else tensor


def _is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)
