"""Definitions of the operators that ONNX Runtime's optimisers and quantisers put into models.

An operand is `name:type`. Its type is T unless given, and a `?` makes it optional. Everything that
ONNX Runtime defines is listed, so that what a lowering lacks is refused by name, and only if used.
"""

from collections.abc import Mapping

from onnx import helper
from onnx.defs import OpSchema

MICROSOFT = "com.microsoft"

_REALS = ("float", "float16", "bfloat16", "double")
_BYTES = ("uint8", "int8")
_TYPES = {"T": _REALS, "Q": _BYTES, "R": _BYTES, "P": (*_BYTES, "int4", "uint4")}
_TYPES |= {"I": ("int32", "int64"), "Z": (*_REALS, "uint8"), "F": ("float",), "N": ("int32",)}
_TYPES |= {"V": _REALS}

_NORM = {"axis": -1, "epsilon": 1e-5, "stash_type": 1}
_SKIP_NORM = {"axis": -1, "epsilon": 1e-12}
_SKIP_OUTPUTS = "Y mean?:F inverse?:F sum?"
_PRODUCT = {"alpha": 1.0, "transA": 0, "transB": 0}
_HEADS = {"num_heads": 0, "scale": 0.0}
_MASKED_HEADS = {**_HEADS, "unidirectional": 0, "mask_filter_value": -10000.0}
_QUANTIZED = "{0}:Q {0}_scale:F {0}_zero_point?:Q "
_QUANTIZED_UNARY = _QUANTIZED.format("X") + "Y_scale:F Y_zero_point?:Q"
_QUANTIZED_BINARY = _QUANTIZED.format("A") + _QUANTIZED.format("B") + "C_scale:F C_zero_point?:Q"

# The inputs, the outputs, and the attributes with their defaults.
Definition = tuple[str, str, Mapping[str, object]]
_DEFAULT_DOMAIN: dict[str, Definition] = {
    "LayerNormalization": ("X scale:V bias?:V", "Y:V mean?:F inverse?:F", _NORM),  # before 17
    "SimplifiedLayerNormalization": ("X scale:V", "Y:V inverse?:F", _NORM),
}
_MICROSOFT: dict[str, Definition] = {
    "Gelu": ("X", "Y", {}),
    "BiasGelu": ("X bias", "Y", {}),
    "FastGelu": ("X bias?", "Y", {}),
    "QuickGelu": ("X", "Y", {"alpha": 1.702}),
    "SkipLayerNormalization": ("X skip gamma beta? bias?", _SKIP_OUTPUTS, _SKIP_NORM),
    "SkipSimplifiedLayerNormalization": ("X skip gamma bias?", _SKIP_OUTPUTS, _SKIP_NORM),
    "EmbedLayerNormalization": (
        "ids:N segment_ids?:N words positions segments? gamma beta mask?:N position_ids?:N",
        "Y lengths?:N sum?",
        {**_SKIP_NORM, "mask_index_type": 1},
    ),
    "FusedMatMul": ("A B", "Y", {**_PRODUCT, "transBatchA": 0, "transBatchB": 0}),
    "Attention": (
        "X weights bias? mask?:N past? attention_bias? past_sequence_length?:N",
        "Y present?",
        {**_MASKED_HEADS, "qkv_hidden_sizes": [0, 0, 0], "past_present_share_buffer": 0}
        | {"do_rotary": 0, "rotary_embedding_dim": 0},
    ),
    "MultiHeadAttention": (
        "query key value bias? mask?:N attention_bias? past_key? past_value?"
        " past_sequence_length?:N cache_indirection?:N",
        "Y present_key? present_value? qk?",
        _MASKED_HEADS,
    ),
    "GroupQueryAttention": (
        "query key? value? past_key? past_value? seqlens_k:N total_length:N cos_cache? sin_cache?"
        " position_ids?:I attention_bias? head_sink? k_scale?:F v_scale?:F q_norm_weight?"
        " k_norm_weight? query_seqlens?:N",
        "Y present_key? present_value? qk?",
        {**_HEADS, "kv_num_heads": 0, "softcap": 0.0, "smooth_softmax": -1, "qk_output": 0}
        | {"causal": 1, "local_window_size": -1, "sliding_window_cache": 0}
        | {"do_rotary": 0, "rotary_interleaved": 0}
        | {"k_quant_type": "NONE", "v_quant_type": "NONE", "kv_cache_bit_width": 0}
        | {"qk_norm_epsilon": 1e-6, "q_norm_epsilon": 1e-6, "k_norm_epsilon": 1e-6},
    ),
    "RotaryEmbedding": (
        "X position_ids:I cos_cache sin_cache",
        "Y",
        {"interleaved": 0, "num_heads": 0, "rotary_embedding_dim": 0, "scale": 1.0}
        | {"is_packed_batching": 0},
    ),
    "MatMulNBits": (
        "A B:Q scales zero_points?:Z g_idx?:N bias?",
        "Y",
        {"K": 0, "N": 0, "bits": 4, "block_size": 0, "accuracy_level": 0, "weight_prepacked": 0},
    ),
    "GatherBlockQuantized": (
        "data:P indices:I scales zero_points?:P",
        "Y",
        {"bits": 4, "block_size": 128, "gather_axis": 0, "quantize_axis": 1},
    ),
    "DynamicQuantizeMatMul": ("A:F B:Q B_scale:F B_zero_point?:Q bias?:F", "Y:F", {}),
    "MatMulIntegerToFloat": ("A:Q B:R A_scale B_scale A_zero?:Q B_zero?:R bias?", "Y", {}),
    "QGemm": (
        "A:Q A_scale:F A_zero:Q B:R B_scale:F B_zero:R C?:N Y_scale?:F Y_zero?:P",
        "Y:P",
        _PRODUCT,
    ),
    "QLinearAdd": (_QUANTIZED_BINARY, "C:Q", {}),
    "QLinearMul": (_QUANTIZED_BINARY, "C:Q", {}),
    "QLinearSigmoid": (_QUANTIZED_UNARY, "Y:Q", {}),
    "QLinearLeakyRelu": (_QUANTIZED_UNARY, "Y:Q", {"alpha": 0.01}),
    "QLinearGlobalAveragePool": (_QUANTIZED_UNARY, "Y:Q", {"channels_last": 0}),
}


def extension_schema(domain: str, name: str) -> OpSchema | None:
    definitions = {"": _DEFAULT_DOMAIN, MICROSOFT: _MICROSOFT}.get(domain, {})
    if name not in definitions:
        return None
    inputs, outputs, defaults = definitions[name]
    return OpSchema(
        name,
        domain,
        1,
        inputs=list(map(_operand, inputs.split())),
        outputs=list(map(_operand, outputs.split())),
        type_constraints=[(key, [f"tensor({x})" for x in xs], "") for key, xs in _TYPES.items()],
        attributes=[
            OpSchema.Attribute(key, helper.make_attribute(key, value))
            for key, value in defaults.items()
        ],
    )


def _operand(spelling: str) -> OpSchema.FormalParameter:
    name, _, type = spelling.partition(":")
    options = OpSchema.FormalParameterOption
    option = options.Optional if name.endswith("?") else options.Single
    return OpSchema.FormalParameter(name.removesuffix("?"), type or "T", param_option=option)
