"""Special functions at arguments where eager mode is no reference, against SciPy."""

import numpy as np
import pytest
import torch
from scipy import special

import occ

WIDE = np.float32([1e-45, 1e-10, 0.1, 1, 2.5, 7, 70, 8192, 8e28, np.inf])
WAVES = np.float32([1e-10, 0.1, 1, 2.5, 7, 70, 8192, 3e6])
POINTS = np.float32([-3, -1, -0.4, 0, 0.9, 1, 2, 64])
CASES = {
    "polygamma": (lambda x: x.polygamma(4), lambda x: special.polygamma(4, x), WIDE[1:-1]),
    "zeta": (lambda s: torch.special.zeta(s + 1, 3), lambda s: special.zeta(s + 1, 3), WIDE[3:8]),
    "k1": (torch.special.modified_bessel_k1, special.k1, WIDE[:-1]),
    "scaled k1": (torch.special.scaled_modified_bessel_k1, special.k1e, WIDE[:-1]),
    **{
        name: (getattr(torch.special, f"bessel_{name}"), getattr(special, name), WAVES)
        for name in ("j0", "j1", "y0", "y1")
    },
    **{
        f"{kind}{n}": (
            lambda x, n=n, kind=kind: getattr(torch.special, f"chebyshev_polynomial_{kind}")(x, n),
            lambda x, n=n, kind=kind: getattr(special, f"eval_cheby{kind}")(n, x),
            POINTS,
        )
        for kind, n in (("t", 3), ("u", 70))
    },
}


@pytest.mark.parametrize("name", CASES)
def test_it_has_the_digits_of_a_float32(name):
    function, reference, x = CASES[name]
    with np.errstate(over="ignore"):
        expected = reference(x.astype(np.float64)).astype(np.float32)
    model = occ.compile(lambda x: function(x), (torch.from_numpy(x),))
    np.testing.assert_allclose(model(x), expected, rtol=2e-7)
