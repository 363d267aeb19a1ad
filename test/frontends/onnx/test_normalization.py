"""Normalisations, softmaxes and losses, with random axes."""

import numpy as np
import pytest
from support.onnx_draws import Cases, axis_of, normal, one_of, shape_of
from support.onnx_models import assert_close, floats, ints, node_model, refused, run


@pytest.mark.parametrize("opset", [9, 23])
def test_normalizations(opset):
    rng, cases = np.random.default_rng(opset), Cases(opset, "onnxruntime")
    x = normal(rng, 2, 6, *shape_of(rng, 1, 3, least=2)) + 3
    scale, bias, mean = normal(rng, 3, 6)
    node = {"epsilon": one_of(rng, 1e-5, 0.1), "constants": [1, 2]}
    cases.add("BatchNormalization", x, scale, bias, mean, abs(scale), **node)
    cases.add("InstanceNormalization", x, scale, bias, **node)
    cases.add("LpNormalization", x, axis=axis_of(rng, x.ndim), p=one_of(rng, 1, 2))
    cases.add("MeanVarianceNormalization", x - 3, axes=[0, x.ndim - 1])
    size, beta = one_of(rng, 1, 3, 9), one_of(rng, 0.5, 0.75, 0.9)
    cases.add("LRN", normal(rng, 2, 5, 2, 3), size=size, alpha=0.3, beta=beta, bias=1.5)
    if opset >= 23:
        axis = axis_of(rng, x.ndim)
        gain, shift = normal(rng, 2, *x.shape[axis:])
        cases.add("LayerNormalization", x, gain, shift, axis=axis, outputs=3, **node)
        cases.add("RMSNormalization", x, gain, axis=axis)
        cases.add("GroupNormalization", x, scale, bias, num_groups=one_of(rng, 1, 2, 6), **node)
    cases.check(rtol=1e-4, atol=1e-4)


def test_group_normalization_scales_whole_groups_before_opset_21():
    x, (scale, bias) = floats(2, 4, 3), floats(2, 2)
    old = node_model("GroupNormalization", x, scale, bias, num_groups=2, opset=18)
    new = node_model("GroupNormalization", x, scale.repeat(2), bias.repeat(2), num_groups=2)
    assert_close(run(*old), run(*new))


def test_a_large_mean_does_not_swallow_the_variance():
    x = floats(2, 300) + 1000
    wide = x.astype(np.float64)
    y = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    actual = run(*node_model("LayerNormalization", x, np.ones(300, np.float32)))
    assert_close(actual, [y.astype(np.float32)], atol=1e-3)


@pytest.mark.parametrize("opset", [11, 13])
def test_softmaxes(opset):
    rng, cases = np.random.default_rng(opset), Cases(opset, "onnxruntime")
    for op_type in ("Softmax", "LogSoftmax", "Hardmax"):
        x = normal(rng, *shape_of(rng, 3, 4, least=2)) * 30
        cases.add(op_type, x, axis=axis_of(rng, x.ndim))
    cases.check(atol=1e-5)


def test_losses():
    rng, cases = np.random.default_rng(0), Cases(13, "onnxruntime")
    for reduction in ("none", "sum", "mean"):
        x = normal(rng, 3, 4, *shape_of(rng, 0, 2))
        labels, weights = rng.integers(-1, 4, (3, *x.shape[2:])), abs(normal(rng, 4))
        op_type = one_of(rng, "NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
        cases.add(op_type, x, labels, weights, reduction=reduction, ignore_index=-1)
    cases.check(atol=1e-5)


def test_a_label_out_of_range_is_refused():
    with refused("index 3 is out of range for a dimension of 3"):
        run(*node_model("SoftmaxCrossEntropyLoss", floats(2, 3), ints(0, 3)))
