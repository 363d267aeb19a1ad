"""Decides whether Winograd's algorithm would be as accurate as the sums that it stands for.

The transforms mix a whole patch, so each element of a tile gets an error in proportion to the
patch's largest pixel, and any NaN in it. That is harmless where every window of the patch holds
terms of about that size. The filters are judged at compile time, and the input in each run.
"""

from dataclasses import dataclass

import numpy as np

from occ.ir import index
from occ.ir.graph import Compute, Constant, Node
from occ.ir.index import Dim, Shape, loop_vars
from occ.ir.scalar import Scalar, Tensor, apply, cast, const
from occ.ir.semantics import F32
from occ.ir.weights import Weight

# A patch's largest pixel, over the mean pixel of its faintest window. The error grows with it,
# to about 1e-5 of an element's terms at this limit.
_MAX_CONTRAST = 32.0
# A filter must give at least this share of the usual weight to at least so much of its input.
_MIN_SHARE, _MIN_COVERED = 1 / 64, 3 / 4
# Within these limits, no transform overflows.
_MAX_WEIGHT, _MAX_PIXEL, _MIN_CHANNEL_SHARE = 2.0**24, 2.0**60, 2.0**-30


@dataclass(frozen=True)
class Shares:
    """How the filters of each group spread their weight, on average. Each group's add up to 1."""

    taps: np.ndarray  # [group, tap]
    channels: np.ndarray  # [group, channel]


def shares_of(filters: np.ndarray) -> Shares | None:
    """None for filters [group, column, tap, channel] that are too large, or too unlike each other.

    A sparse filter's sums may be far smaller than the pixels, which the run's test cannot see.
    """
    sizes = np.abs(filters)
    if not sizes.max() < _MAX_WEIGHT:
        return None
    totals = sizes.sum((2, 3), keepdims=True)
    is_live = totals[:, :, 0, 0] > 0
    sizes /= np.where(totals > 0, totals, 1)
    mean = sizes.sum(1) / np.maximum(is_live.sum(1), 1).astype(F32)[:, None, None]
    taps, channels = mean.sum(2), mean.sum(1)
    usual = (taps[:, :, None] * channels[:, None, :])[:, None]
    covered = np.where(sizes >= usual * _MIN_SHARE, usual, 0).sum((2, 3))
    if not is_live.any(1).all() or (covered[is_live] < _MIN_COVERED).any():
        return None
    return Shares(taps, np.maximum(channels, _MIN_CHANNEL_SHARE))


def evenness_test(
    image: Compute, shares: Shares, kernel: tuple[int, ...], tile: tuple[int, ...], name: str
) -> tuple[list[Node], Scalar]:
    """Nodes, and the condition under which the algorithm is accurate for this run's input.

    `image` is a view of the padded input as [batch..., group, spatial..., channel].
    """
    rank, sources = len(kernel), image.sources
    *outer, depth = image.result.shape
    leading, sizes = outer[:-rank], outer[-rank:]
    nodes: list[Node] = []

    def constant(array: np.ndarray) -> Tensor:
        weight = Weight.of(f"{name}_shares", array)
        nodes.append(Constant(tensor := Tensor(F32, array.shape), weight, sources=sources))
        return tensor

    def reduced(shape: Shape, steps: Shape, combiner: str, term: Scalar) -> Tensor:
        tensor = Tensor(F32, shape)
        nodes.append(Compute(tensor, term, steps, combiner, sources=sources, role="winograd_guard"))
        return tensor

    def loops(*parts: Shape | list[Dim]) -> list[Shape]:
        axes = iter(loop_vars([extent for part in parts for extent in part]))
        return [tuple(next(axes) for _ in part) for part in parts]

    by_channel, by_tap = constant(shares.channels), constant(shares.taps.reshape(-1, *kernel))
    group, channel = image.axes[len(leading) - 1], image.axes[-1]
    pixels = reduced(tuple(outer), (depth,), "add", abs(image.body) * by_channel[group, channel])

    places = [size - taps + 1 for size, taps in zip(sizes, kernel)]
    tiles = list(map(index.ceildiv, places, tile))
    patch = tuple(size + taps - 1 for size, taps in zip(tile, kernel))
    at, numbers, offsets = loops(leading, tiles, patch)
    parts = zip(numbers, tile, offsets, sizes)
    inside = [index.minimum(number * step + k, size - 1) for number, step, k, size in parts]
    peaks = reduced((*leading, *tiles), patch, "max", pixels[(*at, *inside)])

    at, place = loops(leading, places)
    window: Scalar = const(0, F32)
    for taps in np.ndindex(kernel):
        pixel = pixels[(*at, *(x + k for x, k in zip(place, taps)))]
        window = apply("fma", pixel, by_tap[(at[-1], *taps)], window)
    peak = peaks[(*at, *(x // size for x, size in zip(place, tile)))]
    is_even = peak <= apply("min", window * _MAX_CONTRAST, _MAX_PIXEL)
    return nodes, reduced((), (*leading, *places), "max", cast(~is_even, F32))[()] < 1
