"""The normalisations."""

from occ.abi.element_types import native_type
from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import Result, operator
from occ.ir.index import minimum
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, select
from occ.ir.semantics import F32, F64
from occ.ops.axes import normal_axes
from occ.ops.builder import replaced
from occ.ops.checks import equal_share, require_rank, require_shape
from occ.ops.normalization import batch_norm, group_norm, layer_norm, moments, rms_norm
from occ.ops.padding import padded
from occ.ops.reductions import norm_along


@operator("LayerNormalization")
def layer_normalization(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None
) -> list[Result | None]:
    build, stash_type = node.build, node.element_type("stash_type", native_type(F32))
    axis, epsilon = node.axis(x.rank), node.real("epsilon")
    y, *statistics = layer_norm(build, _stashed(node, x), scale, bias, axis=axis, epsilon=epsilon)
    wanted = (s if node.wants(k) else None for k, s in enumerate(statistics, 1))
    return [y, *(s and build.typed(s, stash_type) for s in wanted)]


@operator("RMSNormalization")
def rms_normalization(node: Node, x: Tensor, scale: Tensor) -> Tensor:
    axis, epsilon = node.axis(x.rank), node.real("epsilon")
    return rms_norm(node.build, _stashed(node, x), scale, axis=axis, epsilon=epsilon)


@operator("BatchNormalization", since=7)
def batch_normalization(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor, *old: Tensor
) -> list[Tensor]:
    build, epsilon, momentum = node.build, node.real("epsilon"), node.real("momentum")
    own = slice(1, 2 if node.flag("spatial", True) else x.rank)
    if node.version >= 14:
        is_training = node.flag("training_mode")
    else:
        is_training = any(map(node.wants, range(1, node.output_count)))
    y, *new = batch_norm(
        build, x, scale, bias, None if is_training else old, epsilon=epsilon, own=own
    )

    def updated(old: Tensor, new: Tensor) -> Tensor:
        require_shape(build, old, new.shape, "a running statistic")
        return build.map(lambda a, b: a * momentum + cast(b, a.dtype) * (1 - momentum), old, new)

    return [y, *map(updated, old, new), *new] if is_training else [y]


@operator("InstanceNormalization", since=6)
def instance_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return group_norm(node.build, x, scale, bias, groups=None, epsilon=node.real("epsilon"))


@operator("GroupNormalization")
def group_normalization(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    require_rank(x, 2)
    build, groups, epsilon = node.build, node.integer("num_groups"), node.real("epsilon")

    def per_channel(operand: Tensor, what: str) -> Tensor:
        require_shape(build, operand, (groups,), what)
        share = equal_share(build, x.shape[1], groups, "channels")
        return build.compute(x.shape[1:2], lambda i: operand[i[0] // share])

    if node.version < 21:
        scale, bias = per_channel(scale, "the scale"), per_channel(bias, "the bias")
    return group_norm(build, _stashed(node, x), scale, bias, groups=groups, epsilon=epsilon)


@operator("MeanVarianceNormalization")
def mean_variance_normalization(node: Node, x: Tensor) -> Tensor:
    build, epsilon = node.build, node.real("epsilon", 1e-9)
    axes = normal_axes(node.integers("axes"), x.rank) or range(x.rank)
    _, centred, variance = moments(build, x, axes)
    deviation = build.map(lambda variance: apply("sqrt", variance) + epsilon, variance)
    return build.map(lambda x, deviation: x / deviation, centred, deviation)


@operator("LpNormalization")
def lp_normalization(node: Node, x: Tensor) -> Tensor:
    """Sums in float64, where no square of a float32 overflows or vanishes."""
    build, p = node.build, node.integer("p")
    if p not in (1, 2):
        raise OccError(f"'p' must be 1 or 2, not {p}")
    wide = build.converted(x, F64)
    norms = norm_along(build, wide, [node.axis(x.rank)], order=p)
    return build.map(lambda x, norm: x / select(equal(norm, 0), 1, norm), wide, norms)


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
    margins = (replaced((0,) * x.rank, 1, n) for n in (before, after))
    squares = padded(build, build.map(lambda x: x * x, x), *margins, mode="constant")
    totals = build.reduce(
        x.shape, (before + 1 + after,), "add", lambda i, k: squares[replaced(i, 1, i[1] + k[0])]
    )

    def damped(x: Scalar, total: Scalar) -> Scalar:
        base = bias + total * (alpha / size)
        root = apply("sqrt", base)
        quicker = {0.5: root, 0.75: root * apply("sqrt", root)}
        return x / quicker.get(beta, apply("powf", base, beta))

    return build.map(damped, x, totals)


def _stashed(node: Node, x: Tensor) -> Tensor:
    """`x` in the type of the statistics, where that is wider than its own."""
    is_wide = node.element_type("stash_type", native_type(F32)).held == F64
    return node.build.converted(x, F64) if is_wide else x
