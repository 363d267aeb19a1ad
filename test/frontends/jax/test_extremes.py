"""Narrow floats, odd initial values, singular matrices and infinities, against jax.jit."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support.jax_comparison import assert_matches, both_ways, floats

import occ

INF, NAN = np.inf, np.nan


def window(x, start, combine, size, padding="SAME", spread=1):
    return lax.reduce_window(x, start, combine, (size,), (1,), padding, (spread,))


def transposed(x, kernel, strides):
    """Positive taps, so that an infinity stays one."""
    return lax.conv_transpose(x, abs(floats(*kernel, 1, 2)), strides, "VALID")


def grid(*values):
    z = np.empty((len(values),) * 2, np.complex64)
    z.real, z.imag = np.meshgrid(values, values)
    return z


WINDOWS = {
    "maximum from zero": lambda x: window(-x[:2], 0.0, lax.max, 2),
    "running sum": lambda x: window(x[:5], 10.0, lax.add, 5, [(4, 0)]),
    "padded sum": lambda x: window(x[:5], 10.0, lax.add, 3),
    "spread product": lambda x: window(x[:5], 2.0, lax.mul, 2, [(3, 0)], spread=2),
    "own region": lambda x: window(x[:5], x[1], lambda a, b: 2 * a + b, 3, spread=2),
    "own region, running": lambda x: window(x[:5], 1.0, lambda a, b: a + b * b, 5, [(0, 4)]),
    "long, backwards": lambda x: window(
        x, 30.0, lambda a, b: jnp.where(a > b, a, b), 40, [(0, 39)]
    ),
}
MATRICES = {
    "cholesky": jnp.linalg.cholesky,
    "upper cholesky": lambda a: jnp.linalg.cholesky(a, upper=True),
    "inverse": lambda a: jnp.linalg.inv(a),
}
SINGULAR = [
    [[1, 1], [1, 1]],
    [[1, 2], [2, 1]],
    [[0, 0], [0, 0]],
    [[4, 1], [1, 3]],
    [[1, 0], [0, NAN]],
]
INFINITE = {
    "transposed": lambda x: transposed(x[:, 0], (3,), (2,)),
    "transposed, with gaps": lambda x: transposed(x, (2, 5), (3, 2)),
    "saturating to 4 bits": lambda x: (x * 5).astype(jnp.int4).astype(jnp.int8),
    "4 bits shifted": lambda x: lax.shift_right_logical(x.astype(jnp.int4), jnp.int4(1)).astype(
        int
    ),
}
COMPLEX = {
    "reciprocal": lambda z: jnp.reciprocal(z).view(jnp.float32),
    "sign": lambda z: jnp.sign(z[:4, :4]),
    "zeroth power": lambda z: z[:5, :5] ** (z[:5, :5] * 0),
}
FAMILIES = {
    "windows": (WINDOWS, np.arange(1, 41, dtype=np.float32)),
    "matrices": (MATRICES, np.float32(SINGULAR)),
    "infinite": (INFINITE, np.float32([[1, INF, 1, 1], [2, -3, 0.5, 1]]).reshape(1, 2, 4, 1)),
    "complex": (COMPLEX, grid(0, -1, 1e-30, 1e30, 3e37, INF, -INF)),
}


@cache
def results(family):
    return both_ways(*FAMILIES[family])


@pytest.mark.parametrize(
    ("family", "name"),
    [(family, name) for family, (table, _) in FAMILIES.items() for name in table],
)
def test_a_function_matches_jax(family, name):
    found, wanted, _ = results(family)
    assert_matches(found[name], wanted[name])


@pytest.mark.parametrize(
    ("dtype", "count"), [(jnp.bfloat16, 1000), (np.float16, 5000), (np.float32, 200_000)]
)
def test_long_totals_are_rounded_once(dtype, count):
    def totals(x):
        running = jnp.cumsum(x[0]), lax.cumsum(x[1], reverse=True), lax.cumlogsumexp(x[0])
        return *running, lax.reduce(x[1], np.array(-INF, dtype), jnp.logaddexp, (0,))

    x = np.array([[1], [0.3]], dtype).repeat(count, 1)
    ones, thirds = x.astype(np.float64)
    sums = ones.cumsum(), thirds.cumsum()[::-1]
    exact = *sums, np.logaddexp.accumulate(ones), np.logaddexp.reduce(thirds)
    found = occ.compile(totals, (x,), threads=1)(x)
    assert_matches(found, jax.tree.map(lambda total: np.asarray(total).astype(dtype), exact))


def test_cube_roots_in_float64():
    x = np.array([0, -27, 1e-200, 1.7e308, INF, NAN])
    with jax.enable_x64():
        found = occ.compile(jnp.cbrt, (x,), threads=1)(x)
    np.testing.assert_allclose(found, np.cbrt(x), rtol=3e-16)
