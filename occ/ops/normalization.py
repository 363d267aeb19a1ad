"""The normalisations, spelt out as reductions and maps."""

from collections.abc import Sequence

from occ.ir.index import Shape
from occ.ir.scalar import Scalar, Tensor, apply, cast
from occ.ir.semantics import F64
from occ.ops.builder import Builder, replaced
from occ.ops.checks import equal_share, require_rank, require_shape
from occ.ops.reductions import mean_along


def moments(build: Builder, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, `x` less the mean, and the variance."""
    mean = mean_along(build, x, axes)
    centred = build.map(lambda x, mean: x - mean, x, mean)
    return mean, centred, mean_along(build, build.map(lambda x: x * x, centred), axes)


def layer_norm(
    build: Builder, x: Tensor, scale: Tensor, bias: Tensor | None, *, axis: int, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Over the axes from `axis` on. Also gives the mean and the inverse of the deviation."""
    mean, centred, variance = moments(build, x, range(axis, x.rank))
    inverse = _inverse_root(build, variance, epsilon)
    y = _scaled(build, centred, inverse, scale)
    if bias is not None:
        y = build.map(Scalar.__add__, y, build.broadcast_to(bias, x.shape))
    return y, mean, inverse


def rms_norm(build: Builder, x: Tensor, scale: Tensor, *, axis: int, epsilon: float) -> Tensor:
    square = mean_along(build, build.map(lambda x: x * x, x), range(axis, x.rank))
    return _scaled(build, x, _inverse_root(build, square, epsilon), scale)


def batch_norm(
    build: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    statistics: Sequence[Tensor] | None,
    *,
    epsilon: float,
    own: slice = slice(1, 2),
) -> tuple[Tensor, Tensor, Tensor]:
    """Also gives the mean and the variance, which are the batch's unless `statistics` has them.

    The other operands have the `own` axes of `x`.
    """
    require_rank(x, 1)
    shape = x.shape[own] or (1,)
    for what, operand in zip(
        ("scale", "bias", "mean", "variance"), (scale, bias, *(statistics or ()))
    ):
        require_shape(build, operand, shape, f"the {what}")

    def factor(scale: Scalar, variance: Scalar) -> Scalar:
        return cast(cast(scale, F64) / apply("sqrt", cast(variance, F64) + epsilon), x.dtype)

    def shift(bias: Scalar, mean: Scalar, factor: Scalar) -> Scalar:
        return cast(cast(bias, F64) - cast(mean, F64) * cast(factor, F64), x.dtype)

    if statistics:
        mean, variance = statistics
    else:
        mean, x, variance = moments(build, x, [0, *range(own.stop, x.rank)])
        mean, variance = build.reshape(mean, shape), build.reshape(variance, shape)
    factors = build.map(factor, scale, variance)
    shifts = build.map(shift, bias, mean, factors) if statistics else bias
    y = build.compute(
        x.shape, lambda i: x[i] * factors[i[own] or 0] + cast(shifts[i[own] or 0], x.dtype)
    )
    return y, mean, variance


def group_norm(
    build: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, groups: int | None, epsilon: float
) -> Tensor:
    """Without a number of groups, each channel is one."""
    require_rank(x, 2)
    planes = x.shape[:2]
    share = 1 if groups is None else equal_share(build, x.shape[1], groups, "channels")
    require_shape(build, scale, planes[1:], "the scale")
    require_shape(build, bias, planes[1:], "the bias")
    grouped = build.reshape(x, replaced(x.shape, 1, groups or x.shape[1], share))
    mean, _, variance = moments(build, grouped, range(2, grouped.rank))
    inverse = _inverse_root(build, variance, epsilon)

    def group(i: Shape) -> Shape:
        return (i[0], i[1] // share, *[0] * (grouped.rank - 2))

    means = build.compute(planes, lambda i: mean[group(i)])
    factors = build.compute(planes, lambda i: inverse[group(i)] * cast(scale[i[1]], x.dtype))
    return build.compute(
        x.shape, lambda i: (x[i] - means[i[:2]]) * factors[i[:2]] + cast(bias[i[1]], x.dtype)
    )


def _inverse_root(build: Builder, variance: Tensor, epsilon: float) -> Tensor:
    return build.map(lambda x: 1 / apply("sqrt", x + epsilon), variance)


def _scaled(build: Builder, x: Tensor, inverse: Tensor, scale: Tensor) -> Tensor:
    scale = build.broadcast_to(scale, x.shape)
    return build.map(
        lambda x, inverse, scale: cast(x * inverse, scale.dtype) * scale, x, inverse, scale
    )
