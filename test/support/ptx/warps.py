"""The instructions in which a warp's 32 lanes work together. Arrays have a row for each warp."""

import numpy as np

_GROUP, _MEMBER = np.divmod(np.arange(32), 4)


def multiply_matrices(a, b, c):
    """mma.m16n8k16, as "Matrix Fragments" in the PTX manual places each lane's element `i`."""
    left, right = np.zeros((len(c), 16, 16)), np.zeros((len(c), 16, 8))
    for i in range(8):
        left[:, _GROUP + 8 * (i // 2 % 2), 2 * _MEMBER + i % 2 + 8 * (i // 4)] = a[..., i]
    for i in range(4):
        right[:, 2 * _MEMBER + i % 2 + 8 * (i // 2), _GROUP] = b[..., i]
    product = left @ right
    sums = [product[:, _GROUP + 8 * (i // 2), 2 * _MEMBER + i % 2] for i in range(4)]
    return (np.stack(sums, -1) + c).astype(np.float32)


def bank_conflicts(addresses, is_active, width):
    """How many turns the worst access to shared memory takes beyond the least that it could.

    A turn serves 128 bytes' worth of lanes, and one word of each of the 32 banks.
    """
    lanes = min(32, 128 // width)
    words = np.where(is_active, addresses // 4, -1).reshape(-1, lanes)
    words = np.unique(words, axis=0)
    words.sort(axis=1)
    is_new = np.diff(words, axis=1, prepend=-1) != 0
    asks = (words[..., None] % 32 == np.arange(32)) & is_new[..., None]
    return max(int(asks.sum(axis=1).max()) - 1, 0)


def sectors_read(addresses, is_active):
    """Global memory is fetched in sectors of 32 bytes."""
    sectors = np.sort(np.where(is_active, addresses // 32, -1), axis=1)
    return int((np.diff(sectors, axis=1, prepend=-1) != 0).sum())
