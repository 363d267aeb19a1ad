"""ONNX Runtime's own operators, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import onnx
from frontends.onnx.test_quantization import whole
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema
from support.onnx_draws import Cases, normal
from support.onnx_models import assert_close, floats, node_model, run

from occ.frontends.onnx.extensions import extension_schema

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
    tables, mask = normal(rng, 3, 4, 8), np.int32([[1, 1, 0], [1, 2, 0]])
    cases.add("EmbedLayerNormalization", ids, kinds, *tables, gamma, beta, mask, outputs=3)
    cases.check(atol=1e-5)


def test_a_half_precision_result_keeps_its_type():
    (y,) = run(*node_model("Gelu", floats(3, dtype=np.float16), domain=DOMAIN))
    assert y.dtype == np.float16


def test_rotary_embedding():
    rng, cases = np.random.default_rng(2), Extensions()
    caches, node = (
        normal(rng, 2, 9, 2),
        {"num_heads": 2, "rotary_embedding_dim": 4, "is_packed_batching": 0},
    )
    cases.add("RotaryEmbedding", normal(rng, 2, 3, 8), rng.integers(0, 9, (2, 3)), *caches)
    cases.add("RotaryEmbedding", normal(rng, 1, 2, 3, 6), [4], *caches, interleaved=1, **node)
    cases.check(atol=1e-5)


def test_weights_in_blocks():
    rng, cases = np.random.default_rng(3), Extensions()
    for bits, zeros in ((4, whole(rng, np.uint8, 5, 2)), (8, None), (4, normal(rng, 5, 3))):
        operands = normal(rng, 2, 40), whole(rng, np.uint8, 5, 3, 2 * bits), normal(rng, 15) / 9
        node = {"K": 40, "N": 5, "bits": bits, "block_size": 16, "constants": [1, 2, 3]}
        cases.add("MatMulNBits", *operands, zeros, None, normal(rng, 5), weight_prepacked=0, **node)
    rows, scales, node = (
        [[3, -1, 4, -5]],
        normal(rng, 4, 2),
        {"block_size": 16, "constants": [0, 2]},
    )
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
    cases.add("MatMulIntegerToFloat", a[[0, 1, 2, 0]], b, scales, scale)
    cases.check(atol=1e-5)


def test_ties_round_as_in_onnx_runtime():
    cases, x = Extensions(), np.arange(64, dtype=np.uint8)
    half, output = (np.float32(0.5), np.uint8(2)), (np.float32(1), np.uint8(3))
    for op_type in ("QLinearAdd", "QLinearMul"):
        cases.add(op_type, x, *half, x[::-1] % 7, *half, *output)
    scale = np.float32(0.0213)
    pairs = np.stack([x, x + 1], 1)[None]
    cases.add("QLinearGlobalAveragePool", pairs, scale, half[1], scale, output[1])
    cases.check()


def test_the_definitions_have_all_that_onnx_runtime_defines():
    for theirs in get_all_operator_schema():
        if ours := extension_schema(theirs.domain, theirs.name):
            counts = [(len(schema.inputs), len(schema.outputs)) for schema in (ours, theirs)]
            assert counts[0] == counts[1], theirs.name
            for name, attribute in theirs.attributes.items():
                default = onnx.AttributeProto.FromString(attribute._default_value)
                assert int(ours.attributes[name].type) == int(attribute.type), (theirs.name, name)
                assert not default.type or default == ours.attributes[name].default_value
