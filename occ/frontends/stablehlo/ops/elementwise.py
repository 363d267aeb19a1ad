"""Operations on one element at a time."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from occ.abi.element_types import SmallInteger
from occ.errors import OccError
from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.registry import PAYLOADS, lowering, payload
from occ.frontends.stablehlo.values import element_type
from occ.ir.conversions import decode, encode
from occ.ir.encodings import is_nan
from occ.ir.index import Shape
from occ.ir.linalg.dialects.scalars import OPERATIONS
from occ.ir.linalg.values import as_kind
from occ.ir.scalar import Const, Scalar, Tensor, apply, bitcast, cast, const, equal, select
from occ.ir.semantics import F64, identity
from occ.ops.activations import clamp
from occ.ops.arithmetic import power


def divide(a: Scalar, b: Scalar) -> Scalar:
    """As in XLA, an integer divided by zero has every bit set."""
    return a / b if a.dtype.kind == "f" else select(equal(b, 0), ~const(0, a.dtype), a / b)


def remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = apply("rem", a, b)
    return rest if a.dtype.kind == "f" else select(equal(b, 0), a, rest)


def sign(x: Scalar) -> Scalar:
    if x.dtype.kind == "f":
        return select(abs(x) > 0, apply("copysign", const(1, x.dtype), x), x)
    return apply("min", apply("max", x, -(x.dtype.kind == "i")), 1)


def total_order_key(x: Scalar) -> Scalar:
    """An integer that orders as `x` does, with -0 before 0 and each NaN at the end of its sign."""
    if x.dtype.kind != "f":
        return x
    bits = bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))
    return bits ^ ((bits >> (_width(x) - 1)) & np.iinfo(bits.dtype).max)


def _width(x: Scalar) -> int:
    return 8 * x.dtype.itemsize


def _extreme(op: str, a: Scalar, b: Scalar) -> Scalar:
    """`jax.nn.softmax` takes the larger of a row's maximum and -inf."""
    for x, other in ((a, b), (b, a)):
        if isinstance(other, Const) and other.value == identity(op, other.dtype):
            return x
    return apply(op, a, b)


def _shift(op: str, kind: str, x: Scalar, count: Scalar) -> Scalar:
    """A count past the width shifts every bit out."""
    bits, steps = as_kind(x, kind), as_kind(count, "u")
    if kind == "i":
        return bits >> as_kind(apply("min", steps, _width(x) - 1), "i")
    return select(steps < _width(x), apply(op, bits, steps), 0)


def _count_ones(x: Scalar) -> Scalar:
    """Adds up ever wider fields of bits."""
    x, field = as_kind(x, "u"), 1
    while field < _width(x):
        mask = (2 ** _width(x) - 1) // (2**field + 1)
        x, field = (x & mask) + ((x >> field) & mask), 2 * field
    return x


def _count_leading_zeros(x: Scalar) -> Scalar:
    x = as_kind(x, "u")
    for step in range(_width(x).bit_length() - 1):
        x |= x >> 2**step
    return _count_ones(~x)


def _cube_root(x: Scalar) -> Scalar:
    """A step of Newton's method makes up for the rounding of 1/3, which float64 can see."""
    root = apply("powf", size := cast(abs(x), F64), 1 / 3)
    if x.dtype == F64:
        refined = root + (size / (root * root) - root) / 3
        root = select((size > 0) & (size < math.inf), refined, root)
    return apply("copysign", cast(root, x.dtype), x)


def _formula(name: str, op: Op, *elements: Scalar) -> Scalar:
    if name not in _ON_BITS or not isinstance(op.type.encoding, SmallInteger):
        return _FORMULAS[name](*elements)
    # A narrow integer is held in a byte, whose other bits must not count.
    result = _FORMULAS[name](*(encode(x, op.type) for x in elements))
    return result - (8 - op.type.bits) if name == "count_leading_zeros" else result


_ON_BITS = ("count_leading_zeros", "popcnt", "shift_right_logical")
_SPELT_OTHERWISE = {
    "add": "add",
    "arith.addi": "add",
    "arith.muli": "mul",
    "arith.subi": "sub",
    "cosine": "cos",
    "exponential": "exp",
    "exponential_minus_one": "expm1",
    "log_plus_one": "log1p",
    "multiply": "mul",
    "round_nearest_even": "roundeven",
    "sine": "sin",
    "subtract": "sub",
}
_SPELT_ALIKE = (
    "acos acosh and asin asinh atan atan2 atanh ceil cosh erf floor log or sinh sqrt tan tanh xor"
)
_FORMULAS: dict[str, Callable[..., Scalar]] = {
    **{name: partial(apply, name) for name in _SPELT_ALIKE.split()},
    **{name: partial(apply, op) for name, op in _SPELT_OTHERWISE.items()},
    "abs": abs,
    "arith.divsi": divide,
    "arith.index_cast": lambda x: x,
    "cbrt": _cube_root,
    "clamp": lambda low, x, high: clamp(x, low, high),
    "complex": lambda real, _: real,  # complex_numbers has the imaginary part
    "convert": lambda x: x,
    "count_leading_zeros": _count_leading_zeros,
    "divide": divide,
    "imag": lambda x: const(0, x.dtype),
    "is_finite": OPERATIONS["math.isfinite"],
    "logistic": lambda x: 1 / (1 + apply("exp", -x)),
    "maximum": partial(_extreme, "max"),
    "minimum": partial(_extreme, "min"),
    "negate": operator.neg,
    "not": operator.invert,
    "popcnt": _count_ones,
    "power": power,
    "real": lambda x: x,
    "remainder": remainder,
    "round_nearest_afz": OPERATIONS["math.round"],
    "rsqrt": OPERATIONS["math.rsqrt"],
    "select": select,
    "shift_left": partial(_shift, "shl", "u"),
    "shift_right_arithmetic": partial(_shift, "shr", "i"),
    "shift_right_logical": partial(_shift, "shr", "u"),
    "sign": sign,
    "square": lambda x: x * x,
}
_BROADCASTING = (
    "add and atan2 compare divide maximum minimum multiply or power remainder select shift_left"
    " shift_right_arithmetic shift_right_logical subtract xor"
)
_COMPARISONS: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "EQ": equal,
    "NE": partial(apply, "ne"),
    "LT": operator.lt,
    "LE": operator.le,
    "GT": operator.gt,
    "GE": operator.ge,
}

PAYLOADS.update({name: partial(_formula, name) for name in _FORMULAS})


@payload("compare")
def compare(op: Op, a: Scalar, b: Scalar) -> Scalar:
    if op.choice("compare_type") == "TOTALORDER":
        a, b = total_order_key(a), total_order_key(b)
    return _COMPARISONS[op.choice("comparison_direction")](a, b)


@payload("reduce_precision")
def reduce_precision(op: Op, x: Scalar) -> Scalar:
    info, exponent = np.finfo(x.dtype), op.number("exponent_bits")
    result = x
    if (dropped := info.nmant - op.number("mantissa_bits")) > 0:
        bits = bitcast(x, np.dtype(f"u{x.dtype.itemsize}"))
        nearest = bits + (2 ** (dropped - 1) - 1) + ((bits >> dropped) & 1)
        result = bitcast(nearest >> dropped << dropped, x.dtype)
    if exponent < info.nexp:
        size, bias = abs(result), 2 ** (exponent - 1) - 1
        size = select(
            size >= 2.0 ** (bias + 1), math.inf, select(size < 2.0 ** (1 - bias), 0, size)
        )
        result = apply("copysign", size, x)
    return select(is_nan(x), x, result)


@payload("bitcast_convert")
def same_bits(op: Op, x: Scalar) -> Scalar:
    return _from_bits(op, _bits(op, x))


@lowering("bitcast_convert")
def bitcast_convert(op: Op, x: Tensor) -> Tensor:
    """Between widths, the narrower type has one more axis, with the low bits first."""
    old, new = element_type(op.mlir.operands[0].type).bits, op.type.bits
    if old == new:
        return op.build.compute(x.shape, lambda i: same_bits(op, op.context.element(x, i)))

    def piece(i: Shape) -> Scalar:
        return _from_bits(op, _bits(op, x[i[:-1]]) >> i[-1] * new)

    def joined(i: Shape) -> Scalar:
        wide = np.dtype(f"u{op.type.stored.itemsize}")
        pieces = (cast(_bits(op, x[(*i, k)]), wide) << k * old for k in range(new // old))
        return _from_bits(op, reduce(operator.or_, pieces))

    if new < old:
        return op.build.compute((*x.shape, old // new), piece)
    return op.build.compute(x.shape[:-1], joined)


def _bits(op: Op, x: Scalar) -> Scalar:
    stored = encode(x, element_type(op.mlir.operands[0].type))
    return bitcast(stored, np.dtype(f"u{stored.dtype.itemsize}"))


def _from_bits(op: Op, bits: Scalar) -> Scalar:
    stored = op.type.stored
    return decode(bitcast(cast(bits, np.dtype(f"u{stored.itemsize}")), stored), op.type)


@lowering(*(f"broadcast_{name}" for name in _BROADCASTING.split()))
def broadcasting(op: Op, *operands: Tensor) -> Tensor:
    """CHLO's operations broadcast as NumPy does, unless they say where the lower rank's axes go."""
    rank, axes = max(x.rank for x in operands), op.integers("broadcast_dimensions")
    if list(axes) != sorted(axes):
        raise OccError("its broadcast_dimensions must be in order")

    def aligned(x: Tensor) -> Tensor:
        sizes = dict(zip(axes, x.shape))
        is_placed = axes and x.rank < rank
        return op.build.reshape(x, [sizes.get(a, 1) for a in range(rank)]) if is_placed else x

    function = partial(PAYLOADS[op.name.removeprefix("broadcast_")], op)
    return op.converted(op.build.map(function, *map(aligned, operands)))


@lowering("batch_norm_inference")
def batch_norm(
    op: Op, x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor
) -> Tensor:
    build, axis, epsilon = op.build, op.number("feature_index"), op.number("epsilon")
    (features,) = op.context.common_shape(scale, offset, mean, variance)
    build.same(x.shape[axis], features, "the numbers of features")
    factor = build.map(lambda scale, v: scale / apply("sqrt", v + epsilon), scale, variance)
    y = build.compute(x.shape, lambda i: (x[i] - mean[i[axis]]) * factor[i[axis]] + offset[i[axis]])
    return op.converted(y)


@lowering("map")
def map_(op: Op, *operands: Tensor) -> Tensor:
    function, shape = op.scalar_function(), op.context.common_shape(*operands)
    return op.build.compute(shape, lambda i: function(*(x[i] for x in operands))[0])
