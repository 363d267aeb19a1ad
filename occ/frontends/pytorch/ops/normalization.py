"""The normalisation layers."""

from typing import Any

import numpy as np

from occ.errors import OccError
from occ.frontends.pytorch.call import TRAINING_HINT, Call
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Shape
from occ.ir.scalar import Tensor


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
    channels = x.shape[1:2]
    operands = (*_affine(call, channels, scale, bias), *_affine(call, channels, mean, variance))
    attributes: dict[str, Any] = {"epsilon": epsilon, "training_mode": int(is_training)}
    return _first(call, call.onnx("BatchNormalization", x, *operands, **attributes)[0])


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
    scale, shift = _affine(call, shape, scale, bias)
    operands, count = (x, scale, bias and shift), 3 if any(call.wanted[1:]) else 1
    results = call.onnx(
        "LayerNormalization", *operands, outputs=count, axis=-len(shape), epsilon=epsilon
    )
    return results if len(call.types) > 1 else results[0]


@aten("rms_norm")
def rms_norm(call: Call, x: Tensor, shape: Shape, scale: Any, epsilon: float | None) -> Tensor:
    epsilon = float(np.finfo(x.dtype).eps) if epsilon is None else epsilon
    scale, _ = _affine(call, shape, scale, None)
    return call.onnx("RMSNormalization", x, scale, axis=-len(shape), epsilon=epsilon)[0]


@aten("group_norm")
def group_norm(
    call: Call, x: Tensor, groups: int, scale: Any, bias: Any, epsilon: float, *_: Any
) -> Any:
    operands = _affine(call, x.shape[1:2], scale, bias)
    (y,) = call.onnx("GroupNormalization", x, *operands, num_groups=groups, epsilon=epsilon)
    return _first(call, y)


@aten("native_group_norm")
def native_group_norm(call: Call, x: Tensor, scale: Any, bias: Any, *options: Any) -> Any:
    return group_norm(call, x, options[-2], scale, bias, options[-1])
