"""Scaled dot-product attention."""

from collections.abc import Callable
from typing import Any

from occ.errors import OccError
from occ.frontends.pytorch.call import TRAINING_HINT, Call
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Shape, leaves, loop_vars
from occ.ir.rewrite import substitute
from occ.ir.scalar import Scalar, Tensor, apply
from occ.ir.semantics import BOOL
from occ.ops.attention import as_bias, attend, masked, shared_heads
from occ.ops.builder import Builder
from occ.ops.reductions import unless_all_masked


@aten("scaled_dot_product_attention")
def attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    is_causal: bool,
    scale: Any,
    shares_heads: bool = False,
) -> Tensor:
    if dropout:
        raise OccError("dropout is random in training mode", TRAINING_HINT)
    build, bias = call.build, mask and as_bias(call.build, mask, call.dtype)
    if shares_heads:
        k, v = (shared_heads(build, x, q.shape[-3]) for x in (k, v))
    if mask and not is_causal and (sees := _by_position(build, mask, q, k)):
        return attend(build, q, k, v, scale=scale, is_visible=sees, or_zeros=True).result
    is_visible = _is_not_later if is_causal else None
    found = attend(build, q, k, v, scale=scale, bias=bias, is_visible=is_visible)
    if not bias:
        return found.result
    if is_causal:
        square = build.broadcast_to(bias, (*bias.shape[:-2], *found.logits.shape[-2:]))
        bias = masked(build, square, _is_not_later)
    return unless_all_masked(build, found.result, bias, [bias.rank - 1])


@aten("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(call: Call, *operands: Any) -> tuple[Tensor]:
    q, k, v, dropout, is_causal, mask, scale = operands
    return (attention(call, q, k, v, mask, dropout, is_causal, scale, shares_heads=True),)


def _by_position(
    build: Builder, mask: Tensor, q: Tensor, k: Tensor
) -> Callable[[Shape], Scalar] | None:
    """The mask of a step over a cache, if it follows from positions alone. It needs no memory."""
    axes, shape = loop_vars(mask.shape), (*q.shape[:-1], k.shape[-2])
    if mask.dtype != BOOL or leaves(k.shape[-2]) <= leaves(q.shape[-2]):
        return None
    fits = all(a in (1, b) for a, b in zip(mask.shape[::-1], shape[::-1]))
    if not fits or mask.rank > q.rank or (sees := build.generated(mask, axes)) is None:
        return None
    return lambda i: substitute(sees, axes, i[len(i) - len(axes) :])


def _is_not_later(i: Shape) -> Scalar:
    return apply("le", i[-1], i[-2])
