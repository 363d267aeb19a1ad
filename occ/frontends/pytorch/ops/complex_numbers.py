"""Operations on complex tensors, in terms of those on their parts."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from occ.frontends.pytorch.call import Call
from occ.frontends.pytorch.complex_values import OVERLOADS, Complex
from occ.frontends.pytorch.ops.elementwise import mapped
from occ.frontends.pytorch.registry import aten, lowerings
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, select
from occ.ir.semantics import BOOL, F64
from occ.ops.arithmetic import hypot
from occ.ops.views import stacked

Pair = tuple[Scalar, Scalar]

# By the positions of the operands in which they are linear. Each is done on either part.
_LINEAR = {
    (0,): """alias clone contiguous detach lift_fresh lift_fresh_copy view reshape _unsafe_view
        view_as reshape_as flatten.using_ints unflatten.int unsqueeze squeeze squeeze.dim
        squeeze.dims permute transpose.int t expand expand_as broadcast_to repeat flip roll
        slice.Tensor select.int split.Tensor split_with_sizes chunk unbind.int cat concat stack
        diagonal unfold as_strided index.Tensor index_select gather tril triu neg sum
        sum.dim_IntList mean mean.dim cumsum _to_copy to.dtype to.device to.dtype_layout
        type_as zeros_like empty_like new_zeros new_empty scalar_tensor""",
    (0, 1): "slice_scatter select_scatter copy full_like fill.Scalar",
    (0, 2): "index_put constant_pad_nd masked_fill.Scalar",
    (0, 3): "pad",
    (1,): "full",
    (1, 2): "where.self",
    (): "zeros empty.memory_format sym_size.int size.int sym_numel _assert_tensor_metadata",
}


def _part(call: Call, x: Any, part: int) -> Any:
    if isinstance(x, Complex | complex):
        return x.imag if part else x.real
    if isinstance(x, list):
        return [_part(call, each, part) for each in x]
    return (
        call.build.full(x.shape, 0, x.dtype) if part and isinstance(x, Tensor) else 0 if part else x
    )


def _real_of(x: Any) -> Any:
    return x.real if isinstance(x, Complex) else x


def _by_parts(positions: tuple[int, ...], call: Call, *operands: Any) -> Any:
    def lowered(part: int) -> Any:
        own = (
            _part(call, x, part) if k in positions else _real_of(x) for k, x in enumerate(operands)
        )
        return lowerings()[f"aten.{call.name}"](call, *own)

    if not call.is_complex:  # a size, or a conversion that drops the imaginary part
        if call.types and call.types[0] and call.dtype == BOOL:
            return call.build.map(lambda a, b: cast(a, BOOL) | cast(b, BOOL), *operands[0])
        return lowered(0)
    real, imag = lowered(0), lowered(1)
    return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)


for _positions, _names in _LINEAR.items():
    OVERLOADS |= {f"aten.{name}": partial(_by_parts, _positions) for name in _names.split()}


def _elementwise(names: str, body: Callable[..., Pair | Scalar]) -> None:
    """`body` takes each operand as a pair, in float64 unless it is mere arithmetic."""

    def lower(call: Call, *operands: Any) -> Complex | Tensor:
        parts = [_part(call, x, part) for x in operands for part in (0, 1)]
        dtype = call.dtype if body in (_times, _plus, _minus) else F64

        def computed(pick: Callable[[Any], Scalar]) -> Tensor:
            return mapped(
                call, lambda *xs: pick(body(*zip(xs[::2], xs[1::2]))), *parts, dtype=dtype
            )

        if not call.is_complex:
            return computed(lambda x: x)
        return Complex(computed(operator.itemgetter(0)), computed(operator.itemgetter(1)))

    for name in names.split():
        OVERLOADS.update(
            {f"aten.{name.replace('*', kind)}": lower for kind in ("Tensor", "Scalar")}
        )


def _scaled(a: Pair, b: Pair) -> Pair:
    return a if b[0] is cast(1, b[0].dtype) and b[1] is cast(0, b[1].dtype) else _times(a, b)


def _times(a: Pair, b: Pair) -> Pair:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _plus(a: Pair, b: Pair, alpha: Pair) -> Pair:
    b = _scaled(b, alpha)
    return a[0] + b[0], a[1] + b[1]


def _minus(a: Pair, b: Pair, alpha: Pair) -> Pair:
    return _plus(a, (-b[0], -b[1]), alpha)


def _over(a: Pair, b: Pair) -> Pair:
    size = hypot(*b)
    unit = select(equal(size, 0), 1, b[0] / size), select(equal(size, 0), 0, -b[1] / size)
    turned = _times(a, unit)
    return turned[0] / size, turned[1] / size


def _polar(size: Scalar, angle: Scalar) -> Pair:
    return size * apply("cos", angle), size * apply("sin", angle)


def _angle(z: Pair) -> Scalar:
    return apply("atan2", z[1], z[0])


def _power(z: Pair, w: Pair) -> Pair:
    for count in range(1, 5):
        if w[0] is cast(count, F64) and w[1] is cast(0, F64):
            return reduce(_times, [z] * count)
    is_real, size = equal(w[1], 0), hypot(*z)
    turn = _angle(z) * w[0] + select(is_real, 0, apply("log", size) * w[1])
    return _polar(apply("powf", size, w[0]) * apply("exp", -_angle(z) * w[1]), turn)


_elementwise("add.*", _plus)
_elementwise("sub.*", _minus)
_elementwise("rsub.*", lambda a, b, alpha: _minus(b, a, alpha))
_elementwise("mul.*", _times)
_elementwise("square", lambda z: _times(z, z))
_elementwise("div.*", _over)
_elementwise("reciprocal", lambda z: _over((cast(1, F64), cast(0, F64)), z))
_elementwise("pow.Tensor_* pow.Scalar", _power)
_elementwise("sqrt", lambda z: _polar(apply("sqrt", hypot(*z)), _angle(z) / 2))
_elementwise("exp", lambda z: _polar(apply("exp", z[0]), z[1]))
_elementwise("log", lambda z: (apply("log", hypot(*z)), _angle(z)))
_elementwise("sgn", lambda z: _over(z, (select(equal(hypot(*z), 0), 1, hypot(*z)), cast(0, F64))))
_elementwise("abs", lambda z: hypot(*z))
_elementwise("angle", _angle)
_elementwise("eq.*", lambda a, b: equal(a[0], b[0]) & equal(a[1], b[1]))
_elementwise("ne.*", lambda a, b: ~(equal(a[0], b[0]) & equal(a[1], b[1])))


def _product(call: Call, a: Complex, b: Complex) -> Complex:
    rr, ri, ir, ii = (lowerings()["aten.matmul"](call, x, y) for x in a for y in b)
    return Complex(call.build.map(operator.sub, rr, ii), call.build.map(operator.add, ri, ir))


OVERLOADS |= {f"aten.{name}": _product for name in ("matmul", "mm", "bmm", "mv", "dot")}


def _complex_only(*names: str) -> Callable[[Callable], Callable]:
    def register(lowering: Callable) -> Callable:
        OVERLOADS.update({f"aten.{name}": lowering for name in names})
        return aten(*names)(lowering)

    return register


@_complex_only("complex")
def joined(call: Call, real: Tensor, imag: Tensor) -> Complex:
    shape = call.build.broadcast(real.shape, imag.shape)
    return Complex(*(call.build.broadcast_to(x, shape) for x in (real, imag)))


@_complex_only("polar")
def polar(call: Call, size: Tensor, angle: Tensor) -> Complex:
    real = call.build.map(lambda *xs: _polar(*xs)[0], size, angle)
    return Complex(real, call.build.map(lambda *xs: _polar(*xs)[1], size, angle))


@_complex_only("_conj", "conj_physical", "_conj_physical")
def conjugate(call: Call, z: Complex | Tensor) -> Complex | Tensor:
    return Complex(z.real, call.build.map(operator.neg, z.imag)) if isinstance(z, Complex) else z


_complex_only("resolve_conj", "resolve_neg")(lambda call, z: z)
_complex_only("real")(lambda call, z: _real_of(z))
_complex_only("imag")(lambda call, z: z.imag)
_complex_only("view_as_complex")(lambda call, pairs: Complex.of(call.build, pairs))
_complex_only("view_as_real")(lambda call, z: stacked(call.build, z, z.real.rank))
aten("_neg_view")(lambda call, x: call.build.map(operator.neg, x))
aten("prim.complex")(lambda call, real, imag: complex(real, imag))


@aten("angle")
def angle_of_real(call: Call, x: Tensor) -> Tensor:
    return mapped(call, lambda x: select(x < 0, math.pi, select(equal(x, x), 0, x)), x)
