"""Discrete Fourier transforms of any length, in float64.

A signal's last axis holds a real part, and perhaps an imaginary one.
"""

import math
from collections.abc import Callable

import numpy as np

from occ.ir.index import Dim, Shape, maximum
from occ.ir.patterns import estimate
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, from_index, less, select, when
from occ.ir.semantics import F64
from occ.ops.builder import Builder
from occ.ops.products import matrix_product
from occ.ops.radix_two import Complex, PowerOfTwo, planes_of, times, unit_circle

_MAX_MATRIX = 512  # a length that may be taken in one matrix product
_QUICK_MATRIX = 1 << 17  # numbers in times bins out, up to which that is the quickest way
_MAX_TABLE = 2**20  # twiddle factors worked out at compile time
_MAX_LENGTH_BITS = 30


def dft_along(
    build: Builder, x: Tensor, length: Dim, *, parts: int, inverse: bool, onesided: bool
) -> Tensor:
    """Transforms along axis 1 of (outer, samples, inner, parts), cut or padded to `length`.

    `parts` is 1 if the input is known to be real. `onesided` says that the signal is real and its
    spectrum has only the first half, whichever of the two is the input.
    """
    (outer, present, inner, _), is_mirrored = x.shape, inverse and onesided

    # The inverse transform is the conjugate of the forward transform of the conjugate.
    def sample(i: Shape) -> Scalar:
        before, after, t, part = i
        is_mirror = less(length // 2, t) & is_mirrored
        source = select(is_mirror, length - t, t)
        inside = (source < present) & less(part, x.shape[-1])
        value = when(inside, cast(x[before, source, after, part], F64), 0)
        return select(equal(part, 1) & ~is_mirror & inverse, -value, value)

    bins = length // 2 + 1 if onesided and not inverse else length
    y = spectrum(build, (outer, inner, length, 2 if is_mirrored else parts), sample, bins)

    def element(i: Shape) -> Scalar:
        value = y[i[0], i[2], i[1], i[3]]
        return select(equal(i[3], 1), -value, value) / length if inverse else value

    return build.compute((outer, bins, inner, 1 if is_mirrored else 2), element)


def spectrum(build: Builder, shape: Shape, sample: Callable[[Shape], Scalar], bins: Dim) -> Tensor:
    """Transforms along axis 2 of the four-dimensional signal that `sample` gives."""
    build.shape(shape)
    signals = build.reshape(build.compute(shape, sample), (shape[0] * shape[1], *shape[2:]))
    return build.reshape(_transform(build, signals, bins), (*shape[:2], bins, 2))


def overlap_added(
    build: Builder, shape: Shape, hop: Dim, sample: Callable[[Shape], Scalar]
) -> Tensor:
    """The sum of frames that start `hop` apart. `shape` ends with their number and their length."""
    *outer, count, size = shape
    blank = build.full(build.shape((*outer, size + hop * (count - 1))), 0, F64)

    def step(y: Tensor, i: Shape) -> tuple:
        target = y[(*i[:-2], i[-2] * hop + i[-1])]
        return target, target + sample(i)

    return build.update(blank, shape, step)


def _transform(build: Builder, x: Tensor, bins: Dim) -> Tensor:
    """The first `bins` frequencies of each row of (rows, length, parts), with both parts."""
    length = x.shape[1]
    if isinstance(length, int) and isinstance(bins, int) and length <= _MAX_TABLE:
        factors = range(min(math.isqrt(length), _MAX_MATRIX), 1, -1)
        factor = next((n for n in factors if length % n == 0), None)
        is_small = estimate(length * x.shape[2] * bins) <= _QUICK_MATRIX
        if length <= _MAX_MATRIX and (is_small or not factor):
            return _by_matrix(build, x, length, bins)
        if factor:
            return _by_factors(build, x, factor, length // factor, bins)
    build.check(less(length, 2**_MAX_LENGTH_BITS), "a length of {} is too large", length)
    (y,) = build.branch(
        equal(from_index(length) & (length - 1), 0),
        lambda: [_by_halving(build, x, bins)],
        lambda: [_by_convolution(build, x, bins)],
    )
    return y


def _roots(steps: np.ndarray, length: int) -> np.ndarray:
    """exp(-2 pi i steps / length), exact at the quarter turns."""
    quarters, rest = np.divmod(4 * (steps % length), length)
    return np.array([1, -1j, -1, 1j])[quarters] * np.exp(-0.5j * np.pi * rest / length)


def _parts(z: np.ndarray) -> np.ndarray:
    return np.stack([z.real, z.imag], -1)


def _load(x: Tensor, *i: Dim | Scalar) -> Complex:
    return x[(*i, 0)], x[(*i, 1)] if x.shape[-1] == 2 else cast(0, F64)


def _part(z: Complex, part: Dim) -> Scalar:
    return select(equal(part, 0), *z)


def _by_matrix(build: Builder, x: Tensor, length: int, bins: int) -> Tensor:
    rows, _, parts = x.shape
    roots = _roots(np.outer(np.arange(length), np.arange(bins)), length)
    matrix = _parts(np.stack([roots] if parts == 1 else [roots, 1j * roots], 1))
    weights = build.constant(matrix.reshape(-1, 2 * bins), "fourier_matrix")
    product = matrix_product(build, build.reshape(x, (rows, length * parts)), weights)
    return build.reshape(product, (rows, bins, 2))


def _by_factors(build: Builder, x: Tensor, a: int, b: int, bins: int) -> Tensor:
    """Cooley and Tukey: `b` transforms of length `a`, then `a` of length `b`."""
    rows, _, parts = x.shape
    strided = build.transpose(build.reshape(x, (rows, a, b, parts)), (0, 2, 1, 3))
    first = _transform(build, build.reshape(strided, (rows * b, a, parts)), a)
    first = build.reshape(first, (rows, b, a, 2))
    roots = _roots(np.outer(np.arange(a), np.arange(b)), a * b)
    twiddles = build.constant(_parts(roots), "twiddles")
    turned = build.compute(
        (rows, a, b, 2),
        lambda i: _part(times(_load(first, i[0], i[2], i[1]), _load(twiddles, *i[1:3])), i[3]),
    )
    second = _transform(build, build.reshape(turned, (rows * a, b, 2)), -(-bins // a))
    return _bins(build, x, bins, lambda i: second[i[0] * a + i[1] % a, i[1] // a, i[2]])


def _by_halving(build: Builder, x: Tensor, bins: Dim) -> Tensor:
    """For a length that is a power of two, or 0."""
    rows, length, _ = x.shape
    plan = PowerOfTwo(build, length)

    def sample(i: Shape, part: int) -> Scalar:
        return when(less(i[1], length), _load(x, *i)[part], 0)

    real, imaginary = plan.transformed(planes_of(build, (rows, plan.size), sample))
    return _bins(build, x, bins, lambda i: _part((real[i[:2]], imaginary[i[:2]]), i[2]))


def _by_convolution(build: Builder, x: Tensor, bins: Dim) -> Tensor:
    """Bluestein: 2kt is k^2 + t^2 - (k - t)^2, which makes the sum a convolution with a chirp."""
    rows, length, _ = x.shape
    size = (plan := PowerOfTwo(build, 2 * length - 1)).size
    turn = maximum(2 * length, 1)
    chirp = unit_circle(build, (length,), lambda i: i[0] * i[0] % turn, turn)

    def chirp_at(t: Dim | Scalar) -> Complex:
        return chirp[0][t], chirp[1][t]

    def padded(i: Shape, part: int) -> Scalar:
        """The chirped signals, and as one more row, the conjugate chirp at both signs of t."""
        row, t = i
        signal = when(less(t, length), times(_load(x, row, t), chirp_at(t))[part], 0)
        distance = apply("min", t, size - t)
        kernel = when(distance < length, chirp[part][distance] * (1 - 2 * part), 0)
        return when(less(row, rows), signal, kernel)

    real, imaginary = plan.transformed(planes_of(build, (rows + 1, size), padded))

    def filtered(i: Shape, part: int) -> Scalar:
        return times((real[i], imaginary[i]), (real[rows, i[1]], imaginary[rows, i[1]]))[part]

    # Swapping the parts before and after makes the inverse transform.
    swapped = plan.transformed(planes_of(build, (rows, size), filtered)[::-1])

    def element(i: Shape) -> Scalar:
        convolved = swapped[1][i[:2]], swapped[0][i[:2]]
        return _part(times(convolved, chirp_at(i[1])), i[2]) / size

    return _bins(build, x, bins, element)


def _bins(build: Builder, x: Tensor, bins: Dim, element: Callable[[Shape], Scalar]) -> Tensor:
    """A real signal's first and middle bins are real. Rounding must not give their phase a sign."""
    rows, length, parts = x.shape

    def exact(i: Shape) -> Scalar:
        is_real = (equal(i[1], 0) | equal(2 * i[1], length)) & equal(parts, 1)
        return select(is_real & equal(i[2], 1), 0, element(i))

    return build.compute((rows, bins, 2), exact)
