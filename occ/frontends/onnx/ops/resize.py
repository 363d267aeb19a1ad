"""Resize and Upsample: small tables of neighbours and weights, applied one axis at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.ops.activations import clamp
from occ.frontends.onnx.ops.interpolation import LINEAR, Filter, Taps, clamped, cubic, working_type
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape, maximum
from occ.ir.patterns import estimate
from occ.ir.scalar import (
    Const,
    Scalar,
    Tensor,
    all_of,
    apply,
    cast,
    const,
    equal,
    less,
    select,
    within,
)
from occ.ir.semantics import F32, F64, I64
from occ.ops.axes import normal_axes
from occ.ops.builder import Builder, replaced

_CENTRED = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")
_CROP = "tf_crop_and_resize"
_TRANSFORMS = (*_CENTRED, "align_corners", "asymmetric", "tf_half_pixel_for_nn", _CROP)
_ROUNDINGS = {
    "round_prefer_floor": lambda x: apply("ceil", x - 0.5),
    "round_prefer_ceil": lambda x: apply("floor", x + 0.5),
    "floor": lambda x: apply("floor", x),
    "ceil": lambda x: apply("ceil", x),
}
_MAX_UNROLLED = 4
_MAX_EXACT_DENOMINATOR = 256


@dataclass(frozen=True)
class _Axis:
    """The scale is the fraction `over / under`, so that a ratio of two sizes stays exact."""

    size: Dim
    output: Dim
    over: Scalar
    under: Scalar
    is_single: bool = False  # whether the model gave the scale, as a float32
    transform: str = "asymmetric"
    region: Sequence[Scalar] = ()

    @property
    def factor(self) -> int | None:
        """The scale, if it is known to be a whole number."""
        factor = self.output // self.size if self.size != 0 else 1
        if not isinstance(factor, int) or factor * self.size != self.output or self.region:
            return None
        scale = self.over / self.under
        is_ratio = self.over is cast(self.output, F64) and self.under is cast(self.size, F64)
        return factor if is_ratio or scale is const(factor, F64) else None

    @property
    def is_unchanged(self) -> bool:
        return self.factor == 1 and self.transform != "tf_half_pixel_for_nn"

    def coordinate(self, place: Dim, dtype: np.dtype = F64) -> Scalar:
        """Where an element of the result lies in the input."""
        i, size, output = (cast(x, dtype) for x in (place, self.size, self.output))
        over, under = cast(self.over, dtype), cast(self.under, dtype)
        steps = cast(maximum(self.output - 1, 1), dtype)
        centre = (i + 0.5) * under / over
        match self.transform:
            case "asymmetric":
                return i * under / over
            case "align_corners":
                return i * (size - 1) / steps
            case "tf_half_pixel_for_nn":
                return centre
            case "half_pixel":
                return centre - 0.5
            case "pytorch_half_pixel":
                return select(less(1, self.output), centre - 0.5, 0)
            case "half_pixel_symmetric":
                return (size - output * under / over) / 2 + centre - 0.5
        start, end = (cast(x, dtype) * (size - 1) for x in self.region)
        return select(less(1, self.output), start + i * (end - start) / steps, (start + end) / 2)


@operator("Upsample", since=7)
@operator("Resize", since=10)
def upsample(node: Node, x: Tensor, scales: Tensor | None = None) -> Tensor:
    if scales is None:
        scales = node.build.constant(np.array(node.reals("scales"), F32))
    axes = _scaled_axes(node.build, x, range(x.rank), scales)
    if node.choice("mode", "nearest", "linear") == "linear":
        return _blend(node.build, x, axes, LINEAR)
    return _nearest(node.build, x, axes, None)


@operator("Resize", since=11)
def resize(
    node: Node,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
) -> Tensor:
    build, mode = node.build, node.choice("mode", "nearest", "linear", "cubic")
    rounding, slope = node.choice("nearest_mode", *_ROUNDINGS), node.real("cubic_coeff_a")
    antialias, exclude_outside = node.flag("antialias"), node.flag("exclude_outside")
    axes, fill = _read_axes(node, x, roi, scales, sizes), node.real("extrapolation_value")
    if mode == "nearest":
        y = _nearest(build, x, axes, rounding)
    else:
        filter = LINEAR if mode == "linear" else cubic(slope)
        y = _blend(build, x, axes, filter, antialias, exclude_outside)
    tests = {k: _is_inside(build, axis) for k, axis in axes.items() if axis.region}
    if not tests:
        return y
    filler = cast(const(fill, F32), y.dtype)
    return build.compute(
        y.shape, lambda i: select(all_of([test[i[k]] for k, test in tests.items()]), y[i], filler)
    )


def resampled(
    build: Builder,
    x: Tensor,
    outputs: Mapping[int, tuple[Dim, Scalar | None]],
    transform: str,
    filter: Filter,
    antialias: bool,
) -> Tensor:
    """Blends each axis of `outputs` to a size, at a float64 scale or else that of the sizes."""
    axes = {}
    for k, (output, scale) in outputs.items():
        size = x.shape[k]
        build.check(less(0, size) | equal(output, 0), "an empty axis cannot grow")
        ratio = (cast(output, F64), cast(size, F64)) if scale is None else (scale, const(1, F64))
        axes[k] = _Axis(size, output, *ratio, transform=transform)
    return _blend(build, x, axes, filter, antialias, exclude_outside=antialias)


def _read_axes(
    node: Node, x: Tensor, roi: Tensor | None, scales: Tensor | None, sizes: Tensor | None
) -> dict[int, _Axis]:
    build, transform = node.build, node.choice("coordinate_transformation_mode", *_TRANSFORMS)
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    listed = normal_axes(node.integers("axes", ()) or tuple(range(x.rank)), x.rank)
    if sizes is not None and sizes.size != 0:
        if scales is not None:
            build.check(equal(scales.size, 0), "it has both scales and sizes")
        axes = _sized_axes(build, x, listed, sizes, policy)
    elif scales is not None:
        axes = _scaled_axes(build, x, listed, scales)
    else:
        raise OccError("it has neither scales nor sizes")
    axes = {k: replace(axis, transform=transform) for k, axis in axes.items()}
    if transform != _CROP:
        return axes
    if roi is None:
        raise OccError(f"{_CROP} needs a region of interest")
    ends = [cast(end, F64) for end in _numbers(build, roi, 2 * len(listed), "region's ends")]
    for k, start, end in zip(listed, ends, ends[len(listed) :]):
        is_whole = start is const(0, F64) and end is const(1, F64)
        axes[k] = (
            replace(axes[k], transform="align_corners")
            if is_whole
            else replace(axes[k], region=(start, end))
        )
    return axes


def _numbers(build: Builder, x: Tensor, count: int, what: str) -> list[Scalar]:
    if x.rank != 1:
        raise OccError(f"the {what} must have rank 1, not {x.rank}")
    build.check(equal(x.size, count), f"the {what} must be {count} numbers, not {{}}", x.size)
    return [build.known(x[k]) for k in range(count)]


def _scaled_axes(
    build: Builder, x: Tensor, listed: Sequence[int], scales: Tensor
) -> dict[int, _Axis]:
    def scaled(size: Dim, scale: Scalar) -> _Axis:
        build.check((scale > 0) & (scale < np.inf), "a scale must be positive and finite")
        over, under = scale.value.item().as_integer_ratio() if isinstance(scale, Const) else (0, 0)
        if 0 < under <= _MAX_EXACT_DENOMINATOR:
            output = size * over // under
        else:
            # In the scale's own precision, where 10 * 0.7 is 7.
            output = build.dim(cast(cast(size, F32) * scale, I64))
        output = build.size(output, "an output dimension")
        return _Axis(size, output, cast(scale, F64), const(1, F64), is_single=True)

    numbers = _numbers(build, scales, len(listed), "scales")
    return {k: scaled(x.shape[k], scale) for k, scale in zip(listed, numbers)}


def _sized_axes(
    build: Builder, x: Tensor, listed: Sequence[int], sizes: Tensor, policy: str
) -> dict[int, _Axis]:
    outputs = build.shape([build.dim(n) for n in _numbers(build, sizes, len(listed), "sizes")])
    ratios = [(cast(n, F64), cast(x.shape[k], F64)) for k, n in zip(listed, outputs)]
    if policy != "stretch":

        def preferred(a: tuple[Scalar, Scalar], b: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
            keeps = (a[0] * b[1] <= b[0] * a[1]) ^ const(policy == "not_smaller", np.dtype(bool))
            return select(keeps, a[0], b[0]), select(keeps, a[1], b[1])

        over, under = reduce(preferred, ratios)
        ratios = [(over, under)] * len(listed)
        rounded = [cast(over * x.shape[k] / under + 0.5, I64) for k in listed]
        outputs = build.shape(list(map(build.dim, rounded)))
    for k, output in zip(listed, outputs):
        build.check(less(0, x.shape[k]) | equal(output, 0), "an empty axis cannot grow")
    return {k: _Axis(x.shape[k], n, *ratio) for k, n, ratio in zip(listed, outputs, ratios)}


def _is_inside(build: Builder, axis: _Axis) -> Tensor:
    def test(i: Shape) -> Scalar:
        return (axis.coordinate(i[0]) >= 0) & (axis.coordinate(i[0]) <= axis.size - 1)

    return build.compute((axis.output,), test)


def _output_shape(build: Builder, x: Tensor, axes: Mapping[int, _Axis]) -> Shape:
    return build.shape([axes[k].output if k in axes else n for k, n in enumerate(x.shape)])


def _nearest(build: Builder, x: Tensor, axes: Mapping[int, _Axis], rounding: str | None) -> Tensor:
    """Without a rounding, as before opset 11: down when growing, and up when shrinking."""

    def repeats(axis: _Axis) -> bool:
        if axis.transform in _CENTRED and str(rounding).startswith("round"):
            return bool(axis.factor)
        if axis.transform in ("asymmetric", "tf_half_pixel_for_nn") and rounding in (None, "floor"):
            return bool(axis.factor)
        return axis.is_unchanged

    def table(axis: _Axis) -> Tensor:
        def place(i: Shape) -> Scalar:
            exact = axis.coordinate(i[0], F32 if axis.is_single and not axis.region else F64)
            if rounding is None:
                whole = select(axis.over < 1, apply("ceil", exact), apply("floor", exact))
            else:
                whole = _ROUNDINGS[rounding](exact)
            return clamped(axis.size)(cast(whole, I64))

        return build.compute((axis.output,), place)

    shape = _output_shape(build, x, axes)
    tables = {k: table(axis) for k, axis in axes.items() if not repeats(axis)}
    factors = {k: axis.factor or 1 for k, axis in axes.items()}

    def source(k: int, place: Dim) -> Dim | Scalar:
        return tables[k][place] if k in tables else place // factors.get(k, 1)

    return build.compute(shape, lambda i: x[[source(k, place) for k, place in enumerate(i)]])


def _blend(
    build: Builder,
    x: Tensor,
    axes: Mapping[int, _Axis],
    filter: Filter,
    antialias: bool = False,
    exclude_outside: bool = False,
) -> Tensor:
    def cheapest_first(k: int) -> tuple[bool, int]:
        """The innermost axis needs gathers, so it is resized when the tensor is smallest."""
        grows = estimate(axes[k].output) > estimate(axes[k].size)
        return grows, -k if grows else k

    if not (changed := [k for k, axis in axes.items() if not axis.is_unchanged]):
        return x
    y, dtype = x, working_type(x.dtype)
    for k in sorted(changed, key=cheapest_first):
        y = _along(build, y, k, _taps(build, axes[k], filter, antialias, exclude_outside, dtype))
    if x.dtype.kind == "f":
        return y
    return build.map(lambda y: cast(apply("roundeven", y), x.dtype), y)


def _taps(
    build: Builder, axis: _Axis, filter: Filter, antialias: bool, exclude: bool, dtype: np.dtype
) -> Taps:
    """Antialiasing widens the filter by as much as the axis shrinks."""
    is_shrunk = (axis.over < axis.under) & less(0, axis.output)
    spread = select(is_shrunk, axis.under / axis.over, 1) if antialias else const(1, F64)
    radius = build.size(build.dim(cast(apply("ceil", spread * filter.radius), I64)), "the radius")
    shape = build.shape((2 * radius, axis.output))

    def centre(i: Shape) -> Scalar:
        """Only a region of interest can lie any distance away."""
        exact = axis.coordinate(i[1])
        return clamp(exact, -1, axis.size) if axis.region else exact

    def place(i: Shape) -> Scalar:
        return apply("floor", centre(i)) + (i[0] + 1 - radius)

    def weight(i: Shape) -> Scalar:
        value = filter.weight(abs(place(i) - centre(i)) / spread)
        return select(within(place(i), axis.size), value, 0) if exclude else value

    raw = build.compute(shape, weight)
    if antialias or exclude:
        totals = build.reduce_axes(raw, [0], "add")
        weights = build.map(lambda weight, total: cast(weight / total, dtype), raw, totals)
    else:
        weights = build.map(lambda weight: cast(weight, dtype), raw)

    def source(i: Shape) -> Scalar:
        # A neighbour without weight is not read, lest its NaN spread.
        chosen = select(equal(raw[i], 0), apply("floor", centre(i)), place(i))
        return clamped(axis.size)(cast(chosen, I64))

    return Taps(build.compute(shape, source), weights)


def _along(build: Builder, x: Tensor, axis: int, taps: Taps) -> Tensor:
    count, output = taps.places.shape
    shape = build.shape(replaced(x.shape, axis, output))

    def term(i: Shape, tap: Dim) -> Scalar:
        element = x[(*i[:axis], taps.places[tap, i[axis]], *i[axis + 1 :])]
        return cast(element, taps.weights.dtype) * taps.weights[tap, i[axis]]

    if isinstance(count, int) and count <= _MAX_UNROLLED:
        return build.compute(
            shape, lambda i: sum((term(i, k) for k in range(1, count)), term(i, 0))
        )
    return build.reduce(shape, (count,), "add", lambda i, k: term(i, k[0]))
