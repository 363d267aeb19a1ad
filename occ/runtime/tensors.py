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
    torch = sys.modules.get("torch")
    is_torch = torch is not None and isinstance(value, torch.Tensor)
    if is_torch:
        value = value.detach().resolve_conj().resolve_neg()
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        # NumPy's DLPack knows neither bfloat16 nor float8.
        if not (torch and is_torch):
            return np.asarray(value)
        import ml_dtypes

        if (dtype := getattr(ml_dtypes, str(value.dtype).removeprefix("torch."), None)) is None:
            raise ValueError(str(error)) from None
        return np.from_dlpack(value.view(getattr(torch, f"uint{8 * value.itemsize}"))).view(dtype)
