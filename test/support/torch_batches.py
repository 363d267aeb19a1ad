"""Compiles many small PyTorch programs as one, and compares each with PyTorch's own result."""

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import occ
from occ.runtime.tensors import as_array


def randn(*shape):
    generator = torch.Generator().manual_seed(sum(shape) * 31 + len(shape))
    return torch.randn(shape, generator=generator)


def assert_matches(found, expected, tolerance=2e-5):
    found, expected = tree_leaves(found), tree_leaves(expected)
    assert len(found) == len(expected) > 0
    for got, want in zip(map(as_array, found), map(as_array, expected)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
        else:
            np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), tolerance, tolerance)


class Batch(torch.nn.Module):
    """Each case is a callable and the names of the inputs that it takes."""

    def __init__(self, cases):
        super().__init__()
        self.cases = cases
        layers = (case[0] for case in cases.values() if isinstance(case[0], torch.nn.Module))
        self.layers = torch.nn.ModuleList(layers)
        with torch.no_grad():
            for tensor in (*self.parameters(), *self.buffers()):
                if tensor.is_floating_point() and tensor.unique().numel() == 1:
                    tensor.add_(randn(*tensor.shape).abs() / 2)  # a norm starts as the identity
        self.eval()

    def forward(self, inputs):
        return {
            name: function(*(inputs[key] for key in keys))
            for name, (function, *keys) in self.cases.items()
        }

    def used(self, inputs):
        return {key: inputs[key] for _, *keys in self.cases.values() for key in keys}

    def results(self, inputs):
        """The compiled model's and PyTorch's, by case."""
        inputs = self.used(inputs)
        found = occ.compile(self, (inputs,))(inputs)
        with torch.no_grad():
            expected = self(inputs)
        return {name: (found[name], expected[name]) for name in self.cases}
