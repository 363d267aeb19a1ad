"""Compares sums, whose error is in proportion to their terms and not to their value."""

import numpy as np

_ROUNDINGS = 8


def assert_sums(found, wanted, terms):
    """`terms` holds, for each element, the sum of the magnitudes of what was added up."""
    assert np.shape(found) == np.shape(wanted)
    allowed = _ROUNDINGS * np.finfo(np.float32).eps * np.asarray(terms)
    assert (abs(found - wanted) <= allowed).all(), f"{found} is not {wanted}"
