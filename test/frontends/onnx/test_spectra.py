"""Fourier transforms, windows and the mel filter bank."""

import numpy as np
import pytest
from support.onnx_draws import Cases
from support.onnx_models import assert_close, floats, node_model, refused, run, text_model

import occ

EXACT = {"rtol": 1e-11, "atol": 1e-11}


def doubles(*shape):
    return floats(*shape, dtype=np.float64)


def test_lengths_known_at_compile_time():
    """Short ones take a matrix, 1200 its factors, and the prime 521 a convolution."""
    cases = Cases(20)
    for shape, length, axis, inverse, onesided in [
        ((2, 5, 3, 2), 7, 1, 0, 0),
        ((6, 2, 1), 5, -3, 0, 1),
        ((2, 4, 2), 7, 1, 1, 1),
        ((1, 1, 1), 1, 1, 1, 0),
        ((2, 1200, 1), 1200, -2, 0, 1),
        ((2, 521, 2), 521, 1, 1, 0),
    ]:
        operands = doubles(*shape), np.int64(length), np.int64(axis)
        cases.add("DFT", *operands, inverse=inverse, onesided=onesided, constants=[1, 2])
    cases.free = cases.fixed
    cases.check(symbolic=False, **EXACT)


@pytest.mark.parametrize(("inverse", "onesided"), [(0, 0), (1, 1)])
def test_length_and_axis_given_at_run_time(inverse, onesided):
    node = f"y = DFT<inverse = {inverse}, onesided = {onesided}>(x, n, axis)"
    model = text_model(f"g (double[a, b, 2] x, int64 n, int64 axis) => (y) {{ {node} }}")
    x = doubles(3, 20, 2)
    with occ.compile(model) as compiled:
        for length in (1, 2, 3, 16, 17, 4099):
            for axis in (0, 1):
                z = (np.fft.irfft if inverse else np.fft.fft)(x @ [1, 1j], length, axis)
                expected = np.stack([z] if inverse else [z.real, z.imag], -1)
                assert_close([compiled(x, np.array(length), np.array(axis))], [expected], **EXACT)
        with refused("the length is 0"):
            compiled(x, np.array(0), np.array(0))
        with refused("its axis cannot be the last"):
            compiled(x, np.array(4), np.array(-1))


def test_the_axis_is_1_by_default_at_opset_17():
    x = doubles(2, 3, 4, 1)
    z = np.fft.fft(x, axis=1)
    assert_close(run(*node_model("DFT", x, opset=17)), [np.concatenate([z.real, z.imag], -1)])


def test_short_time_transforms():
    cases = Cases(17)
    cases.add("STFT", doubles(2, 50, 1), np.int64(5), doubles(20), constants=[1, 2])
    cases.add(
        "STFT", doubles(1, 9, 2), np.int64(2), None, np.int64(3), onesided=0, constants=[1, 3]
    )
    cases.check(**EXACT)


@pytest.mark.parametrize("opset", [17, 29])
def test_windows_and_filters(opset):
    cases = Cases(opset)
    for k, name in enumerate(("Hann", "Hamming", "Blackman")):
        cases.add(f"{name}Window", np.int32(9 + k), periodic=(k + opset // 2) % 2, constants=[0])
    sizes = np.int64([40, 400, 16000] if opset == 17 else [8, 16, 8192])
    cases.add("MelWeightMatrix", *sizes, np.float32(20), np.float32(4000), constants=range(5))
    cases.check()


@pytest.mark.parametrize(
    ("message", "op_type", "inputs"),
    [
        ("its last dimension is 3", "DFT", [floats(1, 4, 3)]),
        ("no one-sided spectrum", "STFT", [floats(1, 4, 2), np.int64(1)]),
        ("a frame of 5 exceeds", "STFT", [floats(1, 4, 1), np.int64(1), floats(5)]),
        ("the frame step is 0", "STFT", [floats(1, 4, 1), np.int64(0)]),
    ],
)
def test_refusals(message, op_type, inputs):
    with refused(message):
        run(*node_model(op_type, *inputs))


@pytest.mark.parametrize("constants", [[], [1, 3]])
def test_the_first_and_middle_bins_of_a_real_signal_are_exactly_real(constants):
    operands = floats(1, 60, 1) - 3, np.array(5), None, np.array(20)
    (y,) = run(*node_model("STFT", *operands, opset=17, constants=constants))
    assert (y[0, :, 0, 0] < 0).all() and (y[0, :, [0, 10], 1] == 0).all()
