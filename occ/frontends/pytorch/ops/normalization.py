"""The normalisation layers."""

from typing import Any

import numpy as np

from occ.errors import OccError
from occ.frontends.pytorch.call import TRAINING_HINT, Call, axis_of
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Shape
from occ.ir.scalar import Tensor
from occ.ops import normalization


def _affine(call: Call, shape: Shape, scale: Tensor | None, bias: Tensor | None) -> list[Tensor]:
    return [
        call.tensor(given) if given else call.build.full(shape, default, call.dtype)
        for given, default in ((scale, 1), (bias, 0))
    ]


def _first(call: Call, y: Tensor) -> Any:
    """The native forms also return statistics, which only a backward pass has a use for."""
    return (y,) if len(call.types) > 1 else y


@aten("batch_norm", "native_batch_norm", "_native_batch_norm_legit")
def batch_norm(
    call: Call,
    x: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    is_training: bool,
    _momentum: float,
    epsilon: float,
    *_: Any,
) -> Any:
    if is_training and mean:
        raise OccError("it updates its running statistics in training mode", TRAINING_HINT)
    scale, bias = _affine(call, x.shape[1:2], scale, bias)
    statistics = None if is_training else _affine(call, x.shape[1:2], mean, variance)
    y = normalization.batch_norm(call.build, x, scale, bias, statistics, epsilon=epsilon)[0]
    return _first(call, y)


aten("_native_batch_norm_legit_functional")(batch_norm)


@aten("_native_batch_norm_legit_no_training", "_batch_norm_no_update")
def trained_batch_norm(call: Call, *operands: Any) -> Any:
    x, scale, bias, mean, variance, momentum, epsilon = operands
    return batch_norm(call, x, scale, bias, mean, variance, False, momentum, epsilon)


@aten("_native_batch_norm_legit.no_stats")
def untracked_batch_norm(call: Call, x: Tensor, scale: Any, bias: Any, *options: Any) -> Any:
    return batch_norm(call, x, scale, bias, None, None, *options)


@aten("layer_norm", "native_layer_norm")
def layer_norm(
    call: Call, x: Tensor, shape: Shape, scale: Any, bias: Any, epsilon: float, *_: Any
) -> Any:
    (scale, shift), axis = _affine(call, shape, scale, bias), axis_of(x, -len(shape))
    results = normalization.layer_norm(
        call.build, x, scale, bias and shift, axis=axis, epsilon=epsilon
    )
    return results if len(call.types) > 1 else results[0]


@aten("rms_norm")
def rms_norm(call: Call, x: Tensor, shape: Shape, scale: Any, epsilon: float | None) -> Tensor:
    epsilon = float(np.finfo(x.dtype).eps) if epsilon is None else epsilon
    (scale, _), axis = _affine(call, shape, scale, None), axis_of(x, -len(shape))
    return normalization.rms_norm(call.build, x, scale, axis=axis, epsilon=epsilon)


@aten("group_norm")
def group_norm(
    call: Call, x: Tensor, groups: int, scale: Any, bias: Any, epsilon: float, *_: Any
) -> Any:
    operands = _affine(call, x.shape[1:2], scale, bias)
    y = normalization.group_norm(call.build, x, *operands, groups=groups, epsilon=epsilon)
    return _first(call, y)


@aten("native_group_norm")
def native_group_norm(call: Call, x: Tensor, scale: Any, bias: Any, *options: Any) -> Any:
    return group_norm(call, x, options[-2], scale, bias, options[-1])
