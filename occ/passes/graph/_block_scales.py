"""Rounds blocks of weights to small integers, with the scale that loses least."""

import numpy as np

from occ.abi.element_types import BFLOAT16
from occ.ir.semantics import F32, I8

BLOCK = 32
_CHUNK = 4096  # blocks at a time, which stay in the cache
# Where a block's largest weight may fall, past the most negative code. Clipping it a little gives
# all the others finer steps.
_OVERSHOOTS = {4: (0.0, -1.0, -0.6, -0.3, 0.3, 0.6, 1.0), 8: (-1.0, -2.0, -3.0, 0.0)}


def codes_of(blocks: np.ndarray, scales: np.ndarray, bits: int) -> np.ndarray:
    """For blocks [..., BLOCK], and a float32 scale for each."""
    steps = blocks / np.where(scales == 0, np.float32(np.inf), scales)[..., None]
    return np.rint(steps, steps).clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, steps)


def _loss(blocks: np.ndarray, scales: np.ndarray, bits: int) -> np.ndarray:
    errors = codes_of(blocks, scales, bits) * scales[:, None] - blocks
    return np.einsum("bk,bk->b", errors, errors)


def _searched(blocks: np.ndarray, bits: int) -> np.ndarray:
    peaks = np.take_along_axis(blocks, np.abs(blocks).argmax(1)[:, None], 1)[:, 0]
    # Scaled by a power of two, so that no square overflows or vanishes.
    powers = np.frexp(peaks)[1]
    blocks, peaks = np.ldexp(blocks, -powers[:, None]), np.ldexp(peaks, -powers)
    best, least = np.zeros_like(peaks), np.full_like(peaks, np.inf)

    def attempt(scales: np.ndarray) -> None:
        scales = scales.astype(BFLOAT16.numpy).astype(F32)
        loss = _loss(blocks, scales, bits)
        np.copyto(best, scales, where=loss < least)
        np.minimum(least, loss, out=least)

    for overshoot in _OVERSHOOTS[bits]:
        attempt(peaks / -(2 ** (bits - 1) + overshoot))
    codes = codes_of(blocks, best, bits)  # whose best scale is then a least-squares fit
    attempt(np.einsum("bk,bk->b", codes, blocks) / np.einsum("bk,bk->b", codes, codes).clip(1))
    return np.ldexp(best, powers)


def scales_of(blocks: np.ndarray, bits: int) -> np.ndarray:
    """A bfloat16 for each of the blocks [count, BLOCK]: it has float32's range in half the room."""
    parts = [_searched(blocks[k : k + _CHUNK], bits) for k in range(0, len(blocks), _CHUNK)]
    return np.concatenate(parts).astype(BFLOAT16.numpy)


def quantized(blocks: np.ndarray, scales: np.ndarray, bits: int) -> np.ndarray:
    result = np.empty(blocks.shape, I8)
    for start in range(0, len(blocks), _CHUNK):
        part = slice(start, start + _CHUNK)
        result[part] = codes_of(blocks[part], scales[part].astype(F32), bits)
    return result


def relative_loss(blocks: np.ndarray, bits: int) -> float:
    """The rounding's energy over the weights', estimated from a sample of the blocks."""
    sample = blocks[:: len(blocks) // _CHUNK + 1]
    scales = scales_of(sample, bits)
    errors = quantized(sample, scales, bits) * scales.astype(np.float64)[:, None] - sample
    return float((errors**2).sum() / max((sample.astype(np.float64) ** 2).sum(), 1e-300))
