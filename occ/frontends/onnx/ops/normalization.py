"""The normalisations, spelt out as reductions and maps."""

from collections.abc import Sequence

from occ.abi.element_types import native_type
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.reductions import mean_along
from occ.frontends.onnx.ops.windows import shifted
from occ.frontends.onnx.registry import Result, operator
from occ.ir.index import Dim, Shape, minimum
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, select
from occ.ir.semantics import F32, F64
from occ.ops.axes import normal_axes
from occ.ops.builder import Builder, replaced
from occ.ops.checks import equal_share, require_rank, require_shape


@operator("LayerNormalization")
def layer_normalization(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None
) -> list[Result | None]:
    build, stash_type = node.build, node.element_type("stash_type", native_type(F32))
    mean, centred, variance = _moments(build, _stashed(node, x), range(node.axis(x.rank), x.rank))
    inverse = _inverse_root(node, variance)
    scale = build.broadcast_to(scale, x.shape)
    y = build.map(lambda x, a, b: cast(x * a, b.dtype) * b, centred, inverse, scale)
    if bias is not None:
        y = build.map(lambda y, bias: y + bias, y, build.broadcast_to(bias, x.shape))
    statistics = enumerate((mean, inverse), 1)
    return [y, *(build.typed(s, stash_type) if node.wants(k) else None for k, s in statistics)]


@operator("RMSNormalization")
def rms_normalization(node: Node, x: Tensor, scale: Tensor) -> Tensor:
    build, x = node.build, _stashed(node, x)
    power = mean_along(build, build.map(lambda x: x * x, x), range(node.axis(x.rank), x.rank))
    inverse, scale = _inverse_root(node, power), build.broadcast_to(scale, x.shape)
    return build.map(lambda x, a, b: cast(x * a, b.dtype) * b, x, inverse, scale)


@operator("BatchNormalization", since=7)
def batch_normalization(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
) -> list[Tensor]:
    require_rank(x, 1)
    build, epsilon, momentum = node.build, node.real("epsilon"), node.real("momentum")
    own = slice(1, 2 if node.flag("spatial", True) else x.rank)
    shape = x.shape[own] or (1,)
    operands = {"scale": scale, "bias": bias, "mean": mean, "variance": variance}
    for what, operand in operands.items():
        require_shape(build, operand, shape, f"the {what}")
    if node.version >= 14:
        is_training = node.flag("training_mode")
    else:
        is_training = any(map(node.wants, range(1, node.output_count)))

    def factor(scale: Scalar, variance: Scalar) -> Scalar:
        return cast(cast(scale, F64) / apply("sqrt", cast(variance, F64) + epsilon), x.dtype)

    def shift(bias: Scalar, mean: Scalar, factor: Scalar) -> Scalar:
        return cast(cast(bias, F64) - cast(mean, F64) * cast(factor, F64), x.dtype)

    def scaled(x: Tensor, factors: Tensor, shifts: Tensor) -> Tensor:
        return build.compute(
            x.shape, lambda i: x[i] * factors[i[own] or 0] + cast(shifts[i[own] or 0], x.dtype)
        )

    def running(old: Scalar, new: Scalar) -> Scalar:
        return old * momentum + cast(new, old.dtype) * (1 - momentum)

    if not is_training:
        factors = build.map(factor, scale, variance)
        return [scaled(x, factors, build.map(shift, bias, mean, factors))]
    centre, centred, spread = _moments(build, x, [0, *range(own.stop, x.rank)])
    centre, spread = build.reshape(centre, shape), build.reshape(spread, shape)
    y = scaled(centred, build.map(factor, scale, spread), bias)
    return [
        y,
        build.map(running, mean, centre),
        build.map(running, variance, spread),
        centre,
        spread,
    ]


@operator("InstanceNormalization", since=6)
def instance_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    require_rank(x, 2)
    return _normalise_groups(node, x, (x.shape[1], 1), scale, bias)


@operator("GroupNormalization")
def group_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    require_rank(x, 2)
    build, groups = node.build, node.integer("num_groups")
    share = equal_share(build, x.shape[1], groups, "channels")

    def per_channel(operand: Tensor, what: str) -> Tensor:
        require_shape(build, operand, (groups,), what)
        return build.compute(x.shape[1:2], lambda i: operand[i[0] // share])

    if node.version < 21:
        scale, bias = per_channel(scale, "the scale"), per_channel(bias, "the bias")
    return _normalise_groups(node, _stashed(node, x), (groups, share), scale, bias)


@operator("MeanVarianceNormalization")
def mean_variance_normalization(node: Node, x: Tensor) -> Tensor:
    build, epsilon = node.build, node.real("epsilon", 1e-9)
    axes = normal_axes(node.integers("axes"), x.rank) or range(x.rank)
    _, centred, variance = _moments(build, x, axes)
    deviation = build.map(lambda variance: apply("sqrt", variance) + epsilon, variance)
    return build.map(lambda x, deviation: x / deviation, centred, deviation)


@operator("LpNormalization")
def lp_normalization(node: Node, x: Tensor) -> Tensor:
    """Sums in float64, where no square of a float32 overflows or vanishes."""
    build, p = node.build, node.integer("p")
    if p not in (1, 2):
        raise OccError(f"'p' must be 1 or 2, not {p}")
    powers = build.map(lambda x: cast(abs(x), F64) * (cast(abs(x), F64) if p == 2 else 1), x)

    def norm(total: Scalar) -> Scalar:
        return select(equal(total, 0), 1, apply("sqrt", total) if p == 2 else total)

    norms = build.map(norm, build.reduce_axes(powers, [node.axis(x.rank)], "add"))
    return build.map(lambda x, norm: cast(cast(x, F64) / norm, x.dtype), x, norms)


@operator("LRN")
def local_response_normalization(node: Node, x: Tensor) -> Tensor:
    require_rank(x, 2)
    build, size, channels = node.build, node.integer("size"), x.shape[1]
    alpha, beta, bias = node.real("alpha"), node.real("beta"), node.real("bias")
    if size < 1:
        raise OccError(f"'size' must be at least 1, not {size}")
    before, after = (
        minimum(n, channels) if isinstance(channels, int) else n
        for n in ((size - 1) // 2, size // 2)
    )
    offsets, shape = (
        replaced((0,) * x.rank, 1, before),
        replaced(x.shape, 1, before + channels + after),
    )
    squares = shifted(build, build.map(lambda x: x * x, x), offsets, shape)
    totals = build.reduce(
        x.shape, (before + 1 + after,), "add", lambda i, k: squares[replaced(i, 1, i[1] + k[0])]
    )

    def damped(x: Scalar, total: Scalar) -> Scalar:
        base = bias + total * (alpha / size)
        root = apply("sqrt", base)
        quicker = {0.5: root, 0.75: root * apply("sqrt", root)}
        return x / quicker.get(beta, apply("powf", base, beta))

    return build.map(damped, x, totals)


def _moments(build: Builder, x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, `x` less the mean, and the variance."""
    mean = mean_along(build, x, axes)
    centred = build.map(lambda x, mean: x - mean, x, mean)
    return mean, centred, mean_along(build, build.map(lambda x: x * x, centred), axes)


def _inverse_root(node: Node, variance: Tensor) -> Tensor:
    return node.build.map(lambda x: 1 / apply("sqrt", x + node.real("epsilon")), variance)


def _stashed(node: Node, x: Tensor) -> Tensor:
    """`x` in the type of the statistics, where that is wider than its own."""
    if node.element_type("stash_type", native_type(F32)).held != F64:
        return x
    return node.build.map(lambda x: cast(x, F64), x)


def _normalise_groups(
    node: Node, x: Tensor, grouping: tuple[Dim, Dim], scale: Tensor, bias: Tensor
) -> Tensor:
    """`grouping` is the number of groups, and the channels in each."""
    build, planes = node.build, x.shape[:2]
    require_shape(build, scale, planes[1:], "the scale")
    require_shape(build, bias, planes[1:], "the bias")
    grouped = build.reshape(x, replaced(x.shape, 1, *grouping))
    mean, _, variance = _moments(build, grouped, range(2, grouped.rank))
    inverse = _inverse_root(node, variance)

    def group(i: Shape) -> Shape:
        return (i[0], i[1] // grouping[1], *[0] * (grouped.rank - 2))

    means = build.compute(planes, lambda i: mean[group(i)])
    factors = build.compute(planes, lambda i: inverse[group(i)] * cast(scale[i[1]], x.dtype))
    return build.compute(
        x.shape, lambda i: (x[i] - means[i[:2]]) * factors[i[:2]] + cast(bias[i[1]], x.dtype)
    )
