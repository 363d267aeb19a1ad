"""Resizing by small tables of neighbours and weights, applied one axis at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from occ.ir.index import Dim, Shape, maximum
from occ.ir.patterns import estimate
from occ.ir.scalar import Scalar, Tensor, apply, cast, const, equal, less, select, within
from occ.ir.semantics import F32, F64, I64
from occ.ops.activations import clamp
from occ.ops.builder import Builder, replaced
from occ.ops.interpolation import Filter, Taps, clamped, working_type

CENTRED = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric")
ROUNDINGS = {
    "round_prefer_floor": lambda x: apply("ceil", x - 0.5),
    "round_prefer_ceil": lambda x: apply("floor", x + 0.5),
    "floor": lambda x: apply("floor", x),
    "ceil": lambda x: apply("ceil", x),
}
_MAX_UNROLLED = 4


@dataclass(frozen=True)
class Axis:
    """How one axis is resized. Its scale is `over / under`, so that a ratio of sizes is exact."""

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


def resize_nearest(
    build: Builder, x: Tensor, axes: Mapping[int, Axis], rounding: str | None
) -> Tensor:
    """Without a rounding, it rounds down when growing, and up when shrinking."""

    def repeats(axis: Axis) -> bool:
        if axis.transform in CENTRED and str(rounding).startswith("round"):
            return bool(axis.factor)
        if axis.transform in ("asymmetric", "tf_half_pixel_for_nn") and rounding in (None, "floor"):
            return bool(axis.factor)
        return axis.is_unchanged

    def table(axis: Axis) -> Tensor:
        def place(i: Shape) -> Scalar:
            exact = axis.coordinate(i[0], F32 if axis.is_single and not axis.region else F64)
            if rounding is None:
                whole = select(axis.over < 1, apply("ceil", exact), apply("floor", exact))
            else:
                whole = ROUNDINGS[rounding](exact)
            return clamped(axis.size)(cast(whole, I64))

        return build.compute((axis.output,), place)

    shape = build.shape([axes[k].output if k in axes else n for k, n in enumerate(x.shape)])
    tables = {k: table(axis) for k, axis in axes.items() if not repeats(axis)}
    factors = {k: axis.factor or 1 for k, axis in axes.items()}

    def source(k: int, place: Dim) -> Dim | Scalar:
        return tables[k][place] if k in tables else place // factors.get(k, 1)

    return build.compute(shape, lambda i: x[[source(k, place) for k, place in enumerate(i)]])


def resize_blended(
    build: Builder,
    x: Tensor,
    axes: Mapping[int, Axis],
    filter: Filter,
    *,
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
    build: Builder, axis: Axis, filter: Filter, antialias: bool, exclude: bool, dtype: np.dtype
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
