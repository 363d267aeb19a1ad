"""ONNX Runtime's own operators, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from frontends.onnx.drawn import Cases, normal
from frontends.onnx.harness import assert_close, floats, node_model, refused, run
from frontends.onnx.test_quantization import whole

DOMAIN = "com.microsoft"


class Extensions(Cases):
    def __init__(self, opset=21):
        super().__init__(opset, "onnxruntime")

    def add(self, op_type, *inputs, domain=DOMAIN, **node):
        super().add(op_type, *inputs, domain=domain, **node)


def test_fused_operators():
    rng, cases = np.random.default_rng(0), Extensions(14)
    (x, skip), (gamma, beta, bias) = normal(rng, 2, 2, 3, 8), normal(rng, 3, 8)
    cases.add("Gelu", x)
    cases.add("QuickGelu", x)
    cases.add("BiasGelu", x, bias)
    cases.add("FastGelu", x, bias)
    cases.add("SkipLayerNormalization", x, skip, gamma, beta, bias, epsilon=0.1)
    cases.add("SkipSimplifiedLayerNormalization", x, skip, gamma, bias)
    cases.add("SimplifiedLayerNormalization", x, gamma, domain="")
    cases.add("LayerNormalization", x, gamma, beta, domain="")
    cases.add("FusedMatMul", x, normal(rng, 5, 2, 8), alpha=0.5, transB=1, transBatchB=1)
    ids, kinds = rng.integers(0, 2, (2, 2, 3), np.int32)
    tables, mask = normal(rng, 3, 4, 8), np.int32([[1, 1, 0], [1, 0, 0]])
    cases.add("EmbedLayerNormalization", ids, kinds, *tables, gamma, beta, mask, outputs=3)
    cases.check(atol=1e-5)


def test_a_half_precision_result_keeps_its_type():
    (y,) = run(*node_model("Gelu", floats(3, dtype=np.float16), domain=DOMAIN))
    assert y.dtype == np.float16


def test_attention():
    rng, cases = np.random.default_rng(1), Extensions()
    (q, k, v), bias, weights = normal(rng, 3, 2, 3, 8), normal(rng, 24), normal(rng, 8, 24) / 3
    past, marks = normal(rng, 2, 2, 2, 4, 4), np.int32([[1] * 7, [1, 0, 1, 1, 1, 0, 1]])
    cases.add("Attention", q, weights, bias, np.int32([3, 2]), num_heads=2)
    cases.add("Attention", q, weights, bias, marks, past, num_heads=2, unidirectional=1, outputs=2)
    operands = q, k, v, bias, marks, normal(rng, 1, 2, 3, 7), *past
    cases.add("MultiHeadAttention", *operands, num_heads=2, scale=0.3, outputs=3)
    cases.check(symbolic=False, atol=1e-5)


@pytest.mark.parametrize(("count", "past"), [(5, 0), (1, 6), (3, 4)])
def test_group_query_attention(count, past):
    rng, cases, batch = np.random.default_rng(count), Extensions(), 1 if count > 1 and past else 2
    q, (k, v) = normal(rng, batch, count, 64), normal(rng, 2, batch, count, 32)
    lasts = np.int32([past + count - 1, past + count - 1 - 2 * (count == 1)][:batch])
    rest = *normal(rng, 2, batch, 2, past, 16), lasts, np.int32(past + count)
    node = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    if past:
        node |= {"do_rotary": 1, "rotary_interleaved": count // 2, "local_window_size": 3}
        operands = np.concatenate([q, k, v], 2), None, None, *rest, *normal(rng, 2, 9, 8)
        cases.add("GroupQueryAttention", *operands, **node)
    else:
        cases.add("GroupQueryAttention", q, k, v, *rest, softcap=2.0, **node)
    cases.check(symbolic=count == 1, atol=1e-5)


def test_a_cache_that_is_too_short_is_refused():
    x, past = floats(1, 1, 8), floats(1, 1, 2, 8)
    operands = x, x, x, past, past, np.int32([5]), np.int32(6)
    with refused("seqlens_k does not fit the cache"):
        run(
            *node_model(
                "GroupQueryAttention", *operands, num_heads=1, kv_num_heads=1, domain=DOMAIN
            )
        )


def test_rotary_embedding():
    rng, cases = np.random.default_rng(2), Extensions()
    caches, node = normal(rng, 2, 9, 2), {"num_heads": 2, "rotary_embedding_dim": 4}
    cases.add("RotaryEmbedding", normal(rng, 2, 3, 8), rng.integers(0, 9, (2, 3)), *caches)
    cases.add("RotaryEmbedding", normal(rng, 1, 2, 3, 6), [4], *caches, interleaved=1, **node)
    cases.check(atol=1e-5)


def test_weights_in_blocks():
    rng, cases = np.random.default_rng(3), Extensions()
    for bits, zeros in ((4, whole(rng, np.uint8, 5, 2)), (8, None), (4, normal(rng, 5, 3))):
        operands = normal(rng, 2, 40), whole(rng, np.uint8, 5, 3, 2 * bits), normal(rng, 15) / 9
        node = {"K": 40, "N": 5, "bits": bits, "block_size": 16, "constants": [1, 2, 3]}
        cases.add("MatMulNBits", *operands, zeros, None, normal(rng, 5), **node)
    rows, scales, node = [[3, -1]], normal(rng, 4, 2), {"block_size": 16, "constants": [0, 2]}
    cases.add("GatherBlockQuantized", whole(rng, np.uint8, 4, 16), rows, scales, **node)
    cases.add("GatherBlockQuantized", whole(rng, ml_dtypes.int4, 4, 32), rows, scales, **node)
    assert_close(run(*cases.merged()), cases.expected, 1e-4, 1e-4)


def test_integer_operators():
    rng, cases = np.random.default_rng(4), Extensions()
    (a, c), b = whole(rng, np.uint8, 2, 3, 9), whole(rng, np.int8, 9, 4) // 2
    scale, scales, zero = np.float32(0.0213), abs(normal(rng, 4)) / 99, np.uint8(120)
    first, last = (a, scale, zero), (np.float32(0.0371), np.uint8(101))
    cases.add("DynamicQuantizeMatMul", normal(rng, 3, 9), b, scales, None, normal(rng, 4))
    cases.add("MatMulIntegerToFloat", a, b, scale, scales, zero, np.int8(3))
    operands = *first, b.T, scales, np.zeros(4, np.int8), np.int32([5, -90, 400, 7])
    cases.add("QGemm", *operands, transB=1, alpha=0.5)
    cases.add("QGemm", *operands, *last, transB=1)
    for op_type in ("QLinearAdd", "QLinearMul"):
        cases.add(op_type, *first, c[0], np.float32(0.0173), zero, *last)
    for op_type in ("QLinearSigmoid", "QLinearLeakyRelu"):
        cases.add(op_type, *first, *last)
    cases.add("QLinearGlobalAveragePool", a[None], scale, zero, *last)
    cases.check(atol=1e-5)
