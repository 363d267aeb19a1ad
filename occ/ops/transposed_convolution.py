"""Operations that spread each input element over a window of the output."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from occ.ir.index import Dim, Shape, ceildiv, flatten, maximum, product, unflatten
from occ.ir.scalar import Scalar, Tensor, all_of, equal, less, select, when, within
from occ.ops.builder import Builder
from occ.ops.checks import equal_share, require_shape
from occ.ops.convolution import correlate
from occ.ops.limits import check_shape
from occ.ops.padding import shifted
from occ.ops.products import widened_product
from occ.ops.windows import Window


@dataclass(frozen=True)
class _Phases:
    """One axis of a transposed convolution, as an ordinary one for each phase of the output.

    Input i and tap k meet at unit * (i*stride + k*dilation), where stride and dilation are coprime.
    With k = j*stride + phase and q = i + j*dilation, that is unit * (q*stride + phase*dilation).
    So a phase sums x[q - j*dilation] * w[j*stride + phase] over j, and no two phases meet.
    """

    kernel: Dim
    unit: int
    stride: int
    dilation: int
    before: Dim  # how much of the output is cropped from the front
    output: Dim

    @staticmethod
    def of(kernel: Dim, stride: int, dilation: int, before: Dim, output: Dim) -> "_Phases":
        unit = math.gcd(stride, dilation)
        return _Phases(kernel, unit, stride // unit, dilation // unit, before, output)

    @cached_property
    def taps(self) -> Dim:
        return ceildiv(self.kernel, self.stride)

    @cached_property
    def first(self) -> Dim:
        """The least q that the output holds."""
        lag = (self.stride - 1) * (self.dilation - 1)
        return (self.before // self.unit - lag) // self.stride

    @cached_property
    def count(self) -> Dim:
        last = (self.before + self.output - 1) // (self.unit * self.stride)
        return maximum(last - self.first + 1, 0)

    @cached_property
    def reach(self) -> Dim:
        return (self.taps - 1) * self.dilation

    def origin(self, place: Dim) -> tuple[Dim, Dim, Scalar]:
        """The phase and the q behind an element of the output, and whether any tap meets it."""
        uncropped = place + self.before
        step = uncropped // self.unit
        phase = step * pow(self.dilation, -1, self.stride) % self.stride
        q = (step - phase * self.dilation) // self.stride
        return phase, q - self.first, equal(uncropped % self.unit, 0)


def spread_size(size: Dim, kernel: Dim, stride: int, dilation: int) -> Dim:
    """The length of a transposed convolution's output along one axis, before it is cropped."""
    return (size - 1) * stride + (kernel - 1) * dilation + 1


def convolve_transposed(
    build: Builder,
    x: Tensor,
    w: Tensor,
    *,
    strides: Sequence[int],
    dilations: Sequence[int],
    before: Sequence[Dim],
    output: Sequence[Dim],
    groups: int,
    may_pad: bool = False,
) -> Tensor:
    """The weights are (channel, filter in its group, *taps). `before` is cropped from the front.

    `may_pad` says that the input counts as padded with zeros, so an infinite weight may give NaN.
    Each phase is summed, as (batch, group, *phases, filter, *q), and then they are interleaved.
    """
    axes = []
    for taps, stride, dilation, start, size in zip(w.shape[2:], strides, dilations, before, output):
        build.size(taps - 1, "the kernel's reach")
        size = build.size(size, "an output dimension")
        axes.append(_Phases.of(taps, stride, dilation, start, size))
    build.same(x.shape[1], w.shape[0], "the channels of the input and of the weights")
    equal_share(build, w.shape[0], groups, "channels")
    filters = (groups, *(axis.stride for axis in axes), w.shape[1])
    shape = (x.shape[0], *filters, *(axis.count for axis in axes))
    # A convolution would pad short phases and the input with zeros, which must meet no infinity.
    may_pad = may_pad or ((weights := build.array(w)) is not None and np.isfinite(weights).all())
    if may_pad and all(axis.kernel % axis.stride == 0 for axis in axes):
        sums = build.reshape(_by_convolution(build, x, w, filters, axes), shape)
    else:
        sums = _by_overlapping(build, x, w, shape, axes)
    return _interleaved(build, sums, axes)


def _interleaved(build: Builder, sums: Tensor, axes: Sequence[_Phases]) -> Tensor:
    """Images from their phases, which are (batch, group, *phases, channel in its group, *q)."""
    batch, groups, members = *sums.shape[:2], sums.shape[2 + len(axes)]

    def element(i: Shape) -> Scalar:
        phases, places, is_met = zip(*(axis.origin(place) for axis, place in zip(axes, i[2:])))
        group, member = unflatten(i[1], (groups, members))
        return select(all_of(is_met), sums[(i[0], group, *phases, member, *places)], 0)

    return build.compute((batch, groups * members, *(axis.output for axis in axes)), element)


def _by_convolution(
    build: Builder, x: Tensor, w: Tensor, filters: Shape, axes: Sequence[_Phases]
) -> Tensor:
    """The phases are extra filters of one convolution."""
    groups = cast(int, filters[0])
    depth = w.shape[0] // groups
    taps, dilations, before, counts = zip(
        *((axis.taps, axis.dilation, axis.reach - axis.first, axis.count) for axis in axes)
    )

    def weight(i: Shape) -> Scalar:
        group, *phases, member = unflatten(i[0], filters)
        k = [(a.taps - 1 - j) * a.stride + phase for a, j, phase in zip(axes, i[2:], phases)]
        return w[(group * depth + i[1], member, *k)]

    check_shape(arranged := (product(filters), depth, *taps))
    sizes = (*x.shape[:2], *(axis.count + axis.reach for axis in axes))
    padded = shifted(build, x, (0, 0, *before), build.shape(sizes))
    window = Window(taps, (1,) * len(axes), dilations, before, (0,) * len(axes), counts)
    return correlate(build, padded, build.compute(arranged, weight), window, groups=groups)


def _by_overlapping(
    build: Builder, x: Tensor, w: Tensor, shape: Shape, axes: Sequence[_Phases]
) -> Tensor:
    """Multiplies each pixel by every tap, and adds up the products that land together."""
    rank, groups = len(axes), shape[1]
    depth, columns = w.shape[0] // groups, (*w.shape[2:], w.shape[1])

    def term(i: Shape, pixel: Sequence[Dim], column: Dim, channel: Dim) -> Scalar:
        *taps, member = unflatten(column, columns)
        row = i[1] * depth + channel
        return widened_product(x[(i[0], row, *pixel)], w[(row, member, *taps)])

    products = None
    if depth != 1:
        check_shape(wide := (x.shape[0], groups, *x.shape[2:], product(columns)))
        products = build.reduce(wide, (depth,), "add", lambda i, k: term(i, i[2:-1], i[-1], k[0]))

    def landing(i: Shape, taps: Shape, pixel: Shape) -> Scalar:
        column = flatten((*taps, i[2 + rank]), columns)
        return products[(*i[:2], *pixel, column)] if products else term(i, pixel, column, 0)

    return _phase_sums(build, shape, axes, x.shape[2:], landing)


def _phase_sums(
    build: Builder,
    shape: Shape,
    axes: Sequence[_Phases],
    pixels: Shape,
    landing: Callable[[Shape, Shape, Shape], Scalar],
) -> Tensor:
    """Adds up `landing(element, taps, pixel)` over the taps and pixels that meet at an element."""

    def term(i: Shape, j: Shape) -> Scalar:
        taps = tuple(step * a.stride + phase for a, step, phase in zip(axes, j, i[2:]))
        pixel = tuple(q + a.first - step * a.dilation for a, step, q in zip(axes, j, i[-len(j) :]))
        exists = [*(less(tap, a.kernel) for tap, a in zip(taps, axes)), *map(within, pixel, pixels)]
        return when(all_of(exists), landing(i, taps, pixel), 0)

    check_shape(shape)
    if all(axis.taps == 1 for axis in axes):
        return build.compute(shape, lambda i: term(i, (0,) * len(axes)))
    return build.reduce(shape, [axis.taps for axis in axes], "add", term)


def fold_columns(build: Builder, columns: Tensor, image: Shape, window: Window) -> Tensor:
    """Adds up windows, given as (batch, channel and tap, window), into images."""
    block, taps = window.kernel, product(window.kernel)
    require_shape(build, columns, (None, None, product(build.shape(window.output))), "the input")
    channels = equal_share(build, columns.shape[1], taps, "rows")
    build.shape((columns.shape[0], channels, *image))
    lines = zip(block, window.strides, window.dilations, window.before, image)
    axes = [_Phases.of(*line) for line in lines]

    def landing(i: Shape, tap: Shape, pixel: Shape) -> Scalar:
        return columns[i[0], i[1] * taps + flatten(tap, block), flatten(pixel, window.output)]

    shape = (columns.shape[0], channels, *(a.stride for a in axes), 1, *(a.count for a in axes))
    return _interleaved(build, _phase_sums(build, shape, axes, window.output, landing), axes)
