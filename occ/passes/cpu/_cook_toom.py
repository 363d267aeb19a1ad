"""The matrices of Winograd's minimal filtering, and their application to payloads."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import polynomial

from occ.ir.scalar import Scalar, apply

# By the size of the patch. Reciprocal-like pairs lose several times less precision than 1 and 2.
_POINTS = {4: (0.0, 1.0, -1.0), 6: (0.0, 0.625, -0.625, 1.5, -1.5)}
PATCHES = tuple(_POINTS)


@dataclass(frozen=True)
class Transforms:
    """A correlation of a patch with a filter is `result @ ((filter @ g) * (patch @ d))`."""

    patch: np.ndarray
    filter: np.ndarray
    result: np.ndarray


@cache
def transforms(patch: int, taps: int) -> Transforms:
    """Evaluates at the points and at infinity; `patch` is the transposed Lagrange interpolation."""
    points = _POINTS[patch]

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([polynomial.polyvander(points, terms - 1), np.eye(terms)[-1]])

    bases = [polynomial.polyfromroots([q for q in points if q != p]) for p in points]
    scales = [polynomial.polyval(p, basis) for p, basis in zip(points, bases)]
    rows = [*(np.append(basis, 0) for basis in bases), polynomial.polyfromroots(points)]
    return Transforms(
        patch=np.array(rows),
        filter=evaluation(taps) / np.array([*scales, 1])[:, None],
        result=evaluation(patch - taps + 1).T,
    )


def transform_filters(matrix: np.ndarray, filters: np.ndarray, axis: int) -> np.ndarray:
    """Not a matrix product, whose rounding would depend on the BLAS of the compiling machine."""
    result = np.zeros(
        (*filters.shape[:axis], len(matrix), *filters.shape[axis + 1 :]), filters.dtype
    )
    for outer in np.ndindex(filters.shape[:axis]):
        for row, tap in zip(*np.nonzero(matrix)):
            result[outer][row] += float(matrix[row, tap]) * filters[outer][tap]
    return result


def _combination(factors: Sequence[float], values: Sequence[Scalar]) -> Scalar:
    """The sum starts from a term with factor 1, which needs no multiplication."""
    (first, total), *rest = sorted(
        ((float(f), x) for f, x in zip(factors, values) if f), key=lambda term: term[0] != 1
    )
    total = total * first
    for factor, x in rest:
        total = (
            total + x
            if factor == 1
            else total - x
            if factor == -1
            else apply("fma", x, factor, total)
        )
    return total


def transform_patch(matrix: np.ndarray, values: Sequence[Scalar]) -> list[Scalar]:
    """The rows for p and -p are the sum and the difference of the same even and odd parts."""
    results = [_combination(matrix[0], values)]
    for row in matrix[1:-1:2]:
        even, odd = (_combination(row[start::2], values[start::2]) for start in (0, 1))
        results += [even + odd, even - odd]
    return [*results, _combination(matrix[-1], values)]


def transform_result(matrix: np.ndarray, values: Sequence[Scalar]) -> list[Scalar]:
    """Even powers see only the sum of the values at p and -p, and odd powers the difference."""
    first, *pairs, last = values
    results = []
    for power, row in enumerate(matrix):
        merged = [a - b if power % 2 else a + b for a, b in zip(pairs[::2], pairs[1::2])]
        results.append(_combination([row[0], *row[1:-1:2], row[-1]], [first, *merged, last]))
    return results
