"""Random numbers.

A number is a hash of a key and the element's offset, so threads have no generator to share. Without
a seed, the key comes from the system. With one, it is a hash of the seed, the number of runs that
the context has finished and the counters of the loops around the node.
"""

import math
from collections.abc import Sequence

import numpy as np

from occ.abi.element_types import ElementType
from occ.ir.conversions import to_type
from occ.ir.graph import Draw
from occ.ir.index import Dim, Shape, flatten
from occ.ir.scalar import Operand, Scalar, Tensor, apply, cast, const, less, select
from occ.ir.semantics import F64, I64, U64
from occ.ops.builder import Builder
from occ.ops.reductions import accumulated


def _mixed(key: Scalar, counter: Dim) -> Scalar:
    """Output number `counter` of the SplitMix64 generator that starts from `key`."""
    x = key + (cast(counter, U64) + 1) * 0x9E3779B97F4A7C15
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB
    return x ^ (x >> 31)


class Draws:
    """A number for each element of a shape."""

    def __init__(self, build: Builder, shape: Sequence[Dim], seed: int | None = None) -> None:
        drawn, self._shape = build.fresh_symbol(signed=True), shape
        build.add(Draw(drawn, seed is not None, sources=build.sources))
        self._key = cast(drawn, U64) if seed is None else const(seed, U64)
        for counter in () if seed is None else (drawn, *build.loop_counters):
            self._key = _mixed(self._key, counter)

    def bits(self, i: Shape) -> Scalar:
        return _mixed(self._key, flatten(i, self._shape))

    def unit(self, i: Shape) -> Scalar:
        """A float64 in [0, 1)."""
        return _unit(self.bits(i))

    def uniform(self, i: Shape, low: Operand, high: Operand, type: ElementType) -> Scalar:
        start, end = cast(low, F64), cast(high, F64)
        x = to_type(self.unit(i) * (end - start) + start, type)
        is_rounded_up = (x >= cast(end, x.dtype)) & (start < end)
        return select(is_rounded_up, to_type(start, type), x)

    def normal(self, i: Shape, dtype: np.dtype) -> Scalar:
        """By the Box-Muller transform."""
        counters = (2 * flatten(i, self._shape) + k for k in (0, 1))
        u, v = (cast(1 - _unit(_mixed(self._key, counter)), dtype) for counter in counters)
        return apply("sqrt", -2 * apply("log", u)) * apply("cos", math.tau * v)


def _unit(bits: Scalar) -> Scalar:
    return cast(cast(bits >> 11, I64), F64) * 2.0**-53


def drawn_classes(build: Builder, weights: Tensor, count: Dim, seed: int | None = None) -> Tensor:
    """`count` columns of each row, with replacement, in proportion to their weights."""
    batch, classes = weights.shape
    build.check(less(0, classes), "there are no classes to draw from")
    shape = build.shape((batch, count))
    draws, ends = Draws(build, shape, seed), accumulated(build, build.converted(weights, F64), 1)
    points = build.compute(shape, lambda i: draws.unit(i) * ends[i[0], classes - 1])
    return build.reduce(
        shape, (classes,), "add", lambda i, k: cast(ends[i[0], k[0]] <= points[i], I64)
    )
