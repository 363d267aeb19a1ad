"""Random inputs for a model that is given none."""

import math
from collections.abc import Mapping

import numpy as np

from occ.abi.element_types import numpy_dtype
from occ.abi.signature import Signature
from occ.errors import UsageError

_MAX_ELEMENTS = 1 << 31


def seeded_inputs(
    signature: Signature, sizes: Mapping[str, int], seed: int
) -> dict[str, np.ndarray]:
    """Floats are standard normal. Integers are 0 or 1, which suits indices and masks alike.

    A symbolic dimension that is not in `sizes` is 1.
    """
    generator, inputs = np.random.default_rng(seed), {}
    for spec in signature.inputs:
        shape = [sizes.get(dim, 1) if isinstance(dim, str) else dim for dim in spec.shape]
        if math.prod(filter(None, shape)) > _MAX_ELEMENTS:
            raise UsageError(f"input '{spec.name}' is too large to make up: {shape}")
        dtype = numpy_dtype(spec.dtype)
        if "int" in dtype.name or dtype.kind == "b":
            inputs[spec.name] = generator.integers(0, 2, shape, np.int8).astype(dtype)
        else:
            inputs[spec.name] = generator.standard_normal(shape, np.float32).astype(dtype)
    return inputs
