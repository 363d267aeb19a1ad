"""Each narrow float's decode, encode and round agree with ml_dtypes on every code."""

import numpy as np
import pytest

from occ.abi.element_types import ELEMENT_TYPES
from occ.ir.conversions import Conversion, decode, encode, is_explicit, to_type
from occ.ir.evaluate import evaluate
from occ.ir.graph import Compute
from occ.ir.index import loop_vars
from occ.ir.scalar import Tensor

each_type = pytest.mark.parametrize("type", [*filter(is_explicit, ELEMENT_TYPES.values())], ids=str)


def mapped(function, array, type):
    x = Tensor(array.dtype, array.shape)
    body = function(x[loop_vars(x.shape)], type)
    assert isinstance(body, Conversion)
    return evaluate(Compute(Tensor(body.dtype, x.shape), body), {x: array})


@each_type
def test_every_code_decodes_and_comes_back(type):
    codes = np.arange(2**type.bits).astype(type.stored)
    values = mapped(decode, codes, type)
    np.testing.assert_array_equal(values, codes.view(type.numpy).astype(np.float32))
    numbers = ~np.isnan(values)
    np.testing.assert_array_equal(mapped(encode, values, type)[numbers], codes[numbers])


@each_type
def test_ties_and_their_neighbours_round_to_nearest_even(type):
    values = np.arange(2**type.bits).astype(type.stored).view(type.numpy).astype(np.float32)
    values = np.unique(values[np.isfinite(values)])
    ties = values[:-1] / 2 + values[1:] / 2
    x = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    expected = x.astype(type.numpy).astype(np.float32)
    np.testing.assert_array_equal(mapped(to_type, x, type), expected)
