"""Rounds blocks of weights to small integers, with the scale that loses least."""

import numpy as np

from occ.abi.element_types import BFLOAT16
from occ.ir.semantics import F32, I8

BLOCK = 32
_CHUNK = 2000  # blocks at a time, which stay in the cache; a power of two would crowd its sets
# Where a block's largest weight may fall, past the most negative code. Clipping it a little gives
# all the others finer steps.
_OVERSHOOTS = {4: (0.0, -0.7, 0.5, 1.0), 6: (0.0, -1.0), 8: (-1.0, 0.0)}


def _round(steps: np.ndarray, bits: int) -> np.ndarray:
    """In place."""
    return np.rint(steps, out=steps).clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, out=steps)


def _searched(blocks: np.ndarray, bits: int, room: np.ndarray) -> np.ndarray:
    """Each trial gives codes, whose best scale is a least-squares fit."""
    columns, codes = room[:, :, : len(blocks)]
    columns[...] = blocks.T  # so that NumPy's loops are the long ones
    low, high = columns.min(0), columns.max(0)
    peaks = np.where(high > -low, high, low)
    # In units of the peak, so that no square overflows or vanishes.
    np.divide(columns, np.where(peaks == 0, 1, peaks), out=columns)
    best, most = np.zeros_like(peaks), np.zeros_like(peaks)
    for overshoot in _OVERSHOOTS[bits]:
        _round(np.multiply(columns, -(2 ** (bits - 1) + overshoot), out=codes), bits)
        overlap = np.einsum("kb,kb->b", codes, columns)
        fit = overlap / np.maximum(np.einsum("kb,kb->b", codes, codes), 1)
        np.copyto(best, fit, where=fit * overlap > most)
        np.maximum(most, fit * overlap, out=most)
    return best * peaks


def scales_of(blocks: np.ndarray, bits: int) -> np.ndarray:
    """A bfloat16 for each of the blocks [count, BLOCK]: it has float32's range in half the room."""
    room = np.empty((2, BLOCK, _CHUNK), F32)
    parts = [_searched(blocks[k : k + _CHUNK], bits, room) for k in range(0, len(blocks), _CHUNK)]
    return np.concatenate(parts).astype(BFLOAT16.numpy)


def quantized(blocks: np.ndarray, scales: np.ndarray, bits: int) -> np.ndarray:
    result, room = np.empty(blocks.shape, I8), np.empty((_CHUNK, BLOCK), F32)
    divisors = np.where(scales == 0, np.float32(np.inf), scales.astype(F32))[:, None]
    for start in range(0, len(blocks), _CHUNK):
        part = slice(start, start + _CHUNK)
        steps = np.divide(blocks[part], divisors[part], out=room[: len(result[part])])
        result[part] = _round(steps, bits)
    return result


def relative_loss(blocks: np.ndarray, bits: int) -> float:
    """The rounding's energy over the weights', estimated from a sample of the blocks."""
    sample = blocks[:: len(blocks) // _CHUNK + 1]
    scales = scales_of(sample, bits)
    errors = quantized(sample, scales, bits) * scales.astype(np.float64)[:, None] - sample
    return float((errors**2).sum() / max((sample.astype(np.float64) ** 2).sum(), 1e-300))
