"""Sizes that are worked out from other sizes, operator after operator."""

import numpy as np
import pytest
from support.onnx_models import check, floats, run, text_model

import occ
from occ.ir import index

_STEPS = {
    "inner": "Slice(@, one, minus_one)",
    "strided": "Slice(padded@, one, minus_one, zero, three)",
    "reversed": "Slice(@, minus_two, zero, zero, minus_one)",
    "tail": "Slice(padded@, far_back, minus_one)",
}


def chain(kind, length):
    lines = [
        f"paddedx{k} = Concat<axis=0>(x{k}, x{k}, x{k})\n" * ("padded" in _STEPS[kind])
        + f"x{k + 1} = {_STEPS[kind].replace('@', f'x{k}')}"
        for k in range(length)
    ]
    numbers = {"zero": 0, "one": 1, "three": 3, "minus_one": -1, "minus_two": -2, "far_back": -90}
    constants = ", ".join(f"int64[1] {name} = {{{n}}}" for name, n in numbers.items())
    return text_model(f"g (float[n] x0) => (x{length}) <{constants}> {{ {' '.join(lines)} }}")


@pytest.mark.parametrize("kind", _STEPS)
def test_a_long_chain_of_slices(kind, monkeypatch):
    longest, make = [0], index._binary

    def recording(op, left, right):
        atom = make(op, left, right)
        longest[0] = max(longest[0], len(atom.all_atoms))
        return atom

    monkeypatch.setattr(index, "_binary", recording)
    check(chain(kind, 24), {"x0": floats(70)}, symbolic=False)
    assert longest[0] < 100


def test_slices_at_every_size():
    ends = [-(2**63), -5, -1, 0, 1, 3, 2**63 - 1]
    bounds = [(a, b, step) for a in ends for b in ends for step in (1, 3)]
    constants = ", ".join(
        f"int64[1] {name}{k} = {{{n}}}"
        for k, numbers in enumerate(bounds)
        for name, n in zip("abs", numbers)
    )
    nodes = " ".join(f'y{k} = Slice(x, a{k}, b{k}, "", s{k})' for k in range(len(bounds)))
    outputs = ", ".join(f"y{k}" for k in range(len(bounds)))
    model = text_model(f"g (float[n] x) => ({outputs}) <{constants}> {{ {nodes} }}")
    with occ.compile(model, pipeline="plain") as compiled:
        for size in range(8):
            results = compiled.run({"x": (x := floats(size))})
            for k, limits in enumerate(bounds):
                np.testing.assert_array_equal(results[f"y{k}"], x[slice(*limits)], str(limits))


@pytest.mark.parametrize("width", [1, 9, 3000])
def test_a_convolution_of_no_images(width):
    model = text_model(
        "g (float[N, 1, W] x) => (y) <float[8, 1, 3] w = {" + ", ".join(["1"] * 24) + "}>"
        "{ y = Conv<pads=[1, 1]>(x, w) }"
    )
    (y,) = run(model, {"x": floats(0, 1, width)})
    assert y.shape == (0, 8, width)
