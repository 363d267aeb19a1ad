"""The attention that models are traced with.

It is PyTorch's own. The library's wrapper of that branches on the length, which would cost a
second trace.
"""

import math
from typing import Any

import torch
import transformers
from transformers.masking_utils import sdpa_mask

_NAME = "occ"


def choose_attention(model: Any) -> None:
    """A model whose attention is more than PyTorch's keeps its own plain code."""
    is_capped = getattr(model.config.get_text_config(), "attn_logit_softcapping", None)
    if getattr(model, "_supports_sdpa", False) and not is_capped:
        transformers.AttentionInterface.register(_NAME, _attention)
        transformers.AttentionMaskInterface.register(_NAME, sdpa_mask)
        model.set_attn_implementation(_NAME)


def _attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float | None = None,
    is_causal: bool | None = None,
    position_bias: torch.Tensor | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    mask, keys = attention_mask, key.shape[-2]
    if mask is None and (getattr(module, "is_causal", True) if is_causal is None else is_causal):
        mask = torch.arange(keys) <= torch.arange(keys - query.shape[-2], keys)[:, None]
    if position_bias is not None and mask is not None:
        is_boolean = mask.dtype == torch.bool
        mask = torch.where(mask, position_bias, -math.inf) if is_boolean else position_bias + mask
    result = torch.nn.functional.scaled_dot_product_attention(
        query,
        key,
        value,
        position_bias if mask is None else mask,
        scale=scaling,
        enable_gqa=key.shape[1] != query.shape[1],
    )
    return result.transpose(1, 2).contiguous(), None
