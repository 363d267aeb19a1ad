"""Fourier transforms whose length is a power of two that may be known only at run time.

A signal is a real and an imaginary plane of float64s. It is taken as a matrix, and only columns are
ever transformed, so that every butterfly is a whole row of neighbouring elements.
"""

import math
from collections.abc import Callable, Sequence

from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, apply, cast, from_index, less, select
from occ.ir.semantics import F64, I64
from occ.ops.builder import Builder

Complex = tuple[Scalar, Scalar]
Planes = Sequence[Tensor]

_MAX_PASSES = 31


def times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def planes_of(build: Builder, shape: Shape, body: Callable[[Shape, int], Scalar]) -> Planes:
    return [build.compute(shape, lambda i: body(i, 0)), build.compute(shape, lambda i: body(i, 1))]


def unit_circle(build: Builder, shape: Shape, steps: Callable[[Shape], Dim], turn: Dim) -> Planes:
    """exp(-2 pi i steps / turn) for each element."""

    def element(i: Shape, part: int) -> Scalar:
        return apply(("cos", "sin")[part], cast(steps(i), F64) / turn * -math.tau)

    return planes_of(build, shape, element)


def _at(z: Planes, *i: Dim | Scalar) -> Complex:
    return z[0][i], z[1][i]


class PowerOfTwo:
    """The transform of the least such `size` that holds a given length."""

    def __init__(self, build: Builder, least: Dim) -> None:
        total = build.reduce(
            (), (_MAX_PASSES,), "add", lambda _, k: cast(1 << from_index(k[0]) < least, I64)
        )[()]
        self._build = build
        self._passes = [build.dim(x, signed=False) for x in (total >> 1, (total + 1) >> 1)]
        self._sides = tuple(build.dim(1 << from_index(n), signed=False) for n in self._passes)
        self.size = math.prod(self._sides)
        self._twiddles = unit_circle(build, self._sides[::-1], math.prod, self.size)
        self._roots = [unit_circle(build, (n // 2,), math.prod, n) for n in self._sides]

    def transformed(self, z: Planes) -> Planes:
        """Of each row, by Cooley and Tukey's split into a transform along each side."""
        build, rows = self._build, z[0].shape[0]
        first = self._of_columns([build.reshape(x, (rows, *self._sides)) for x in z], 0)

        def turned(i: Shape, part: int) -> Scalar:
            return times(_at(first, i[0], i[2], i[1]), _at(self._twiddles, *i[1:]))[part]

        second = self._of_columns(planes_of(build, (rows, *self._sides[::-1]), turned), 1)
        return [build.reshape(x, (rows, self.size)) for x in second]

    def _of_columns(self, planes: Planes, side: int) -> Planes:
        """Stockham's transform, which needs no reordering."""
        build, half = self._build, self._sides[side] // 2

        def butterflies(done: Dim, z: Planes) -> Planes:
            gap = from_index(build.dim(from_index(half) >> done))

            def element(i: Shape, part: int) -> Scalar:
                (row, line, column), is_sum = i, less(i[1], half)
                t = select(is_sum, line, line - half)
                root = t & (0 - gap)
                real, imaginary = (select(is_sum, x, -x) for x in _at(self._roots[side], root))
                odd = _at(z, row, t + root + gap, column)
                return z[part][row, t + root, column] + times(odd, (real, imaginary))[part]

            return planes_of(build, z[0].shape, element)

        return build.loop(planes, lambda done, _: less(done, self._passes[side]), butterflies)
