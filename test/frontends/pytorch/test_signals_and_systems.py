"""Complex numbers, linear algebra, counting and random numbers. `op_db` has each operator alone."""

import numpy as np
import pytest
import torch
from support.onnx_models import refused

import occ

pytestmark = pytest.mark.filterwarnings("ignore")

TURNS = torch.polar(torch.ones(6, 4), torch.arange(24.0).reshape(6, 4))
WINDOW = torch.hann_window(48)


def randn(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def assert_matches(function, *inputs, others=(), **options):
    model = occ.compile(function, inputs, **options)
    for given in inputs, *others:
        for actual, expected in zip(model(*given), function(*given), strict=True):
            assert actual.dtype == expected.numpy(force=True).dtype
            np.testing.assert_allclose(actual, expected.numpy(force=True), rtol=1e-4, atol=2e-5)


def test_a_mask_on_a_spectrogram():
    def denoise(x):
        spectra = torch.stft(x, 64, 16, 48, WINDOW, return_complex=True)
        kept = torch.polar(spectra.abs().clamp(max=4), spectra.angle()) * (0.5 + 0j)
        return spectra, torch.istft(kept, 64, 16, 48, WINDOW, length=x.shape[-1])

    assert_matches(denoise, randn(2, 300))


def test_complex_weights_inputs_and_arithmetic():
    def function(x, z):
        rotated = torch.view_as_complex(x.reshape(6, 4, 2)) * TURNS
        mixed = torch.cat([rotated, z.conj()])[2:].T @ torch.exp(1j * x[:5, :2]) / (z[0, 0] + 2)
        return torch.view_as_real(rotated).flatten(1), mixed.sum(0) ** 2, z.sqrt().imag

    assert_matches(function, randn(6, 8), torch.complex(randn(1, 4), randn(1, 4, seed=1)))


def test_complex_tensors_cross_a_graph_break():
    def function(x):
        spectrum = torch.fft.rfft(x)
        torch._dynamo.graph_break()
        return torch.fft.irfft(spectrum * 2)

    torch.testing.assert_close(torch.compile(function, backend="occ")(randn(8)), 2 * randn(8))


def test_systems_of_any_size():
    def function(a):
        square = a @ a.T + torch.eye(a.shape[0])
        return (
            torch.linalg.inv(square),
            torch.linalg.solve(square, a),
            torch.linalg.cholesky(square),
        )

    assert_matches(function, randn(5, 3), others=[(randn(9, 3),)], shapes={"a": ("n", 3)})
    with refused("linalg_inv: the matrix is singular: pivot 2 is 0"):
        occ.compile(torch.linalg.inv, (torch.eye(2),))(torch.ones(2, 2))


def test_counting_and_views():
    def function(x, ids):
        filled = x.clone().fill_diagonal_(7)
        counts, (values, inverse) = torch.bincount(ids), torch.unique(ids, return_inverse=True)
        repeated, strided = x.repeat_interleave(ids, 0), x[1:, 1:].as_strided((2, 2), (4, 2))
        return (
            filled,
            counts,
            values,
            inverse,
            repeated,
            strided,
            x.view(torch.int16),
            ids.view(torch.int8),
        )

    others = [(randn(4, 4), torch.tensor([1, 1, 0, 0]))]
    assert_matches(function, randn(4, 4), torch.tensor([3, 0, 3, 1]), others=others)


def test_random_numbers_are_new_and_have_their_distributions():
    def function(x):
        chances = torch.tensor([0.1, 0.0, 0.9])
        return (
            *(torch.rand_like(x), torch.randn_like(x) * 2, torch.randint(3, 7, x.shape)),
            *(torch.bernoulli(x + 0.25), x.clone().exponential_(4), x.clone().geometric_(0.5)),
            *(torch.multinomial(chances, len(x), True), torch.randperm(len(x))),
        )

    model = occ.compile(function, (x := torch.zeros(40_000),))
    for first, second, eager in zip(model(x), model(x), function(x)):
        spread = eager.double().std().item()
        assert (first != second).any() and first.dtype == eager.numpy().dtype
        assert abs(first.mean() - eager.double().mean()) < 0.05 * spread
        assert first.std() == pytest.approx(spread, rel=0.06)


def test_a_failed_guard_names_the_inputs():
    model = occ.compile(
        lambda x: x + torch.ones(9)[: x.shape[0]], (randn(4),), shapes={"x": ("n",)}
    )
    with pytest.raises(occ.OccError, match=r"^x: the model was traced for sizes where"):
        model(randn(10))
