"""Compares compiled functions with JAX, each element against the size of its own terms."""

import jax
import numpy as np

import occ

_TOLERANCE = 3e-6
_TINY = np.finfo(np.float32).smallest_normal  # XLA flushes anything smaller to zero
_NUDGE = 1e-4
_DRAWS = 6


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def terms_of(function, *arguments):
    """How far each result moves for a relative change in the inputs. A sum moves by its terms."""
    rng = np.random.default_rng(0)

    def nudged(x):
        if not isinstance(x, np.ndarray) or x.dtype.kind not in "fc":
            return x
        with np.errstate(invalid="ignore"):
            return (x * (1 + _NUDGE * rng.standard_normal(x.shape))).astype(x.dtype)

    def spread(centre, *others):
        with np.errstate(invalid="ignore"):
            moves = abs(np.array(others, np.complex128) - np.asarray(centre, np.complex128))
        return np.nan_to_num(moves, posinf=0).max(0) / _NUDGE

    draws = [function(*jax.tree.map(nudged, arguments)) for _ in range(_DRAWS)]
    return jax.tree.map(spread, function(*arguments), *draws)


def assert_matches(found, wanted, terms=None):
    """Compares two trees of arrays. Types, integers, NaNs and infinities must be the same."""
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    sizes = jax.tree.leaves(jax.tree.map(lambda _: 0, wanted) if terms is None else terms)
    for (path, a), b, size in zip(jax.tree.leaves_with_path(found), jax.tree.leaves(wanted), sizes):
        b, name = np.asarray(b), jax.tree_util.keystr(path)
        assert (a.dtype, a.shape) == (b.dtype, b.shape), name
        if a.dtype.kind not in "biu":
            a, b = (x.astype(np.complex128) for x in (a, b))
            with np.errstate(invalid="ignore"):
                is_near = np.isfinite(b) & (abs(a - b) <= _TOLERANCE * (abs(b) + size) + _TINY)
            a = np.where(is_near, b, a)
        np.testing.assert_array_equal(a, b, name)


def assert_computes(model, function, *arguments):
    assert_matches(model(*arguments), function(*arguments), terms_of(function, *arguments))


def both_ways(table, *arguments):
    """Runs a table of functions on the same arguments, compiled as one by occ and by XLA.

    Gives occ's results, XLA's, and the size of their terms.
    """

    def everything(*arguments):
        return {name: function(*arguments) for name, function in table.items()}

    found = occ.compile(everything, arguments, threads=1)(*arguments)
    jitted = jax.jit(everything, compiler_options={"xla_backend_optimization_level": 0})
    return found, jitted(*arguments), terms_of(jitted, *arguments)
