"""Random numbers, which are new in each run. PyTorch's seed has no hold on them."""

import math
from collections.abc import Callable
from typing import Any

from occ.frontends.pytorch.call import Call
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Dim
from occ.ir.scalar import Scalar, Tensor, apply, cast, less
from occ.ir.semantics import F64, I64, U64
from occ.ops.builder import broadcast_load
from occ.ops.randomness import Draws, drawn_classes
from occ.ops.sorting import top_k


def _from_unit(names: str, body: Callable[..., Scalar], count: int) -> None:
    """`body` takes a number in [0, 1), and the first `count` operands after the tensor."""

    @aten(*names.split())
    def lower(call: Call, like: Tensor, *operands: Any) -> Tensor:
        build, draws = call.build, Draws(call.build, like.shape)
        given = [build.broadcast_to(call.tensor(x, F64), like.shape) for x in operands[:count]]
        return build.compute(like.shape, lambda i: body(draws.unit(i), *(x[i] for x in given)))


def _waiting(unit: Scalar) -> Scalar:
    return -apply("log1p", -unit)


_from_unit("bernoulli.p bernoulli.float bernoulli.Tensor", lambda u, chance: u < chance, 1)
_from_unit("exponential", lambda u, rate: _waiting(u) / rate, 1)
_from_unit("geometric", lambda u, chance: apply("floor", _waiting(u) / _waiting(chance)) + 1, 1)
_from_unit("cauchy", lambda u, middle, width: middle + width * apply("tan", math.pi * (u - 0.5)), 2)


def _shape_of(call: Call, like: Any) -> tuple[Dim, ...]:
    return like.shape if isinstance(like, Tensor) else call.build.shape(like)


@aten("bernoulli")
def bernoulli(call: Call, chances: Tensor, *_: Any) -> Tensor:
    draws = Draws(call.build, chances.shape)
    return call.build.compute(chances.shape, lambda i: draws.unit(i) < cast(chances[i], F64))


@aten("uniform")
def uniform(call: Call, like: Any, low: Any, high: Any, *_: Any) -> Tensor:
    (type_,), draws = call.types, Draws(call.build, shape := _shape_of(call, like))
    assert type_
    return call.build.compute(shape, lambda i: draws.uniform(i, low, high, type_))


@aten("normal_functional", "normal")
def normal(call: Call, like: Any, mean: Any, spread: Any, *_: Any) -> Tensor:
    draws, given = Draws(call.build, shape := _shape_of(call, like)), (mean, spread)
    means, spreads = map(call.tensor, given)
    return call.build.compute(
        shape,
        lambda i: (
            draws.normal(i, call.dtype) * broadcast_load(spreads, i, shape)
            + broadcast_load(means, i, shape)
        ),
    )


aten("rand", "rand_like")(lambda call, like, *_: uniform(call, like, 0, 1))
aten("randn", "randn_like")(lambda call, like, *_: normal(call, like, 0, 1))
aten("normal.float_float")(lambda call, mean, spread, shape, *_: normal(call, shape, mean, spread))
aten("log_normal")(lambda call, *xs: call.build.map(lambda x: apply("exp", x), normal(call, *xs)))


@aten("normal.Tensor_Tensor", "normal.Tensor_float", "normal.float_Tensor")
def normal_about(call: Call, mean: Any, spread: Any, *_: Any) -> Tensor:
    shape = call.build.broadcast(call.tensor(mean).shape, call.tensor(spread).shape)
    return normal(call, shape, mean, spread)


def _integers(call: Call, like: Any, low: Dim, high: Dim) -> Tensor:
    call.build.check(less(low, high), "there is no integer from {} to below {}", low, high)
    draws, count = Draws(call.build, shape := _shape_of(call, like)), cast(high - low, U64)
    return call.build.compute(shape, lambda i: cast(apply("rem", draws.bits(i), count), I64) + low)


aten("randint")(lambda call, high, shape, *_: _integers(call, shape, 0, high))
aten("randint.low")(lambda call, low, high, shape, *_: _integers(call, shape, low, high))
aten("randint_like")(lambda call, like, high, *_: _integers(call, like, 0, high))
aten("randint_like.low_dtype")(lambda call, like, low, high, *_: _integers(call, like, low, high))


@aten("randperm")
def permutation(call: Call, count: Dim, *_: Any) -> Tensor:
    build, draws = call.build, Draws(call.build, shape := call.build.shape([count]))
    return top_k(build, build.compute(shape, draws.unit), shape[0], axis=0, largest=False)[1]


@aten("multinomial")
def multinomial(call: Call, weights: Tensor, count: Dim, replaces: bool, *_: Any) -> Tensor:
    build, rows = call.build, call.build.reshape(weights, (1, *weights.shape)[-2:])
    totals, least = (build.reduce_axes(rows, [1], combiner) for combiner in ("add", "min"))
    are_fit = build.map(lambda x, low: (x > 0) & (x < math.inf) & (low >= 0), totals, least)
    is_fit = build.reduce_axes(are_fit, [0], "and")[0, 0]
    build.check(is_fit, "its weights must be finite, not negative, and not all 0")
    if replaces or count == 1:
        chosen = drawn_classes(build, rows, count)
    else:  # the first to finish, if each waits at the rate of its weight
        draws = Draws(build, rows.shape)
        speeds = build.compute(rows.shape, lambda i: cast(rows[i], F64) / _waiting(draws.unit(i)))
        chosen = top_k(build, speeds, count, axis=1, largest=True)[1]
    return build.reshape(chosen, chosen.shape[-weights.rank :])
