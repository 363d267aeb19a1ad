"""The functions of `torch.special`, and those that take a float apart."""

import math
from functools import partial
from typing import Any

import numpy as np

from occ.errors import OccError
from occ.frontends.pytorch.call import Call
from occ.frontends.pytorch.ops.elementwise import Body, mapped
from occ.frontends.pytorch.promotion import rounded
from occ.frontends.pytorch.registry import aten
from occ.ir.conversions import decode, encode
from occ.ir.scalar import Scalar, Tensor, apply, bitcast, cast, equal, select
from occ.ir.semantics import F64, I32, I64
from occ.ops import bessel, special


def _register(names: str, body: Body, has_all_digits: bool = True) -> None:
    @aten(*names.split())
    def lower(call: Call, *operands: Any) -> Tensor:
        if call.dtype == F64 and not has_all_digits:
            raise OccError("occ computes it to the digits of float32 only", ".float()")
        return mapped(call, body, *operands)


for _name in "lgamma", "digamma", "erfinv":
    _register(f"{_name} prims.{_name}", getattr(special, _name))
for _name in "erfcx", "log_ndtr", "ndtri":
    _register(f"special_{_name}", getattr(special, _name))
_register("special_zeta special_zeta.self_scalar special_zeta.other_scalar", special.zeta)
_register(
    "special_spherical_bessel_j0",
    lambda x: select(equal(x, 0), 1, select(equal(abs(x), math.inf), 0, apply("sin", x) / x)),
)
aten("polygamma")(lambda call, n, x: mapped(call, partial(special.polygamma, order=n), x))


def _shifted(x: Scalar, degree: Scalar, kind: str) -> Scalar:
    return cast(special.chebyshev(2 * cast(x, F64) - 1, degree, kind=kind), x.dtype)


_body: Body
for _kind in "tuvw":
    for _prefix, _body in ("", special.chebyshev), ("shifted_", _shifted):
        _name = f"special_{_prefix}chebyshev_polynomial_{_kind}"
        _register(f"{_name} {_name}.x_scalar {_name}.n_scalar", partial(_body, kind=_kind), False)
for _order in 0, 1:
    _bodies: dict[str, Body] = {
        "special_bessel_j#": bessel.bessel_j,
        "special_bessel_y#": bessel.bessel_y,
        f"{'special_i1' if _order else 'i0'} special_modified_bessel_i#": bessel.bessel_i,
        "special_i#e": partial(bessel.bessel_i, is_scaled=True),
        "special_modified_bessel_k#": bessel.bessel_k,
        "special_scaled_modified_bessel_k#": partial(bessel.bessel_k, is_scaled=True),
    }
    for _names, _body in _bodies.items():
        _register(_names.replace("#", str(_order)), partial(_body, order=_order), False)


@aten("nextafter")
def next_after(call: Call, a: Tensor, b: Tensor) -> Tensor:
    (type_,) = call.types
    assert type_
    signed = np.dtype(f"i{type_.stored.itemsize}")

    def element(x: Scalar, goal: Scalar) -> Scalar:
        start = select(equal(x, 0), apply("copysign", 0, goal), x)
        is_outward = equal(x, 0) | equal(x < goal, x > 0)
        bits = bitcast(encode(start, type_), signed) + select(is_outward, cast(1, signed), -1)
        moved = decode(bitcast(bits, type_.stored), type_)
        return select(equal(x, goal), goal, select((x < goal) | (x > goal), moved, math.nan))

    return mapped(call, element, rounded(call, a, type_), rounded(call, b, type_))


@aten("frexp.Tensor")
def fraction_and_exponent(call: Call, x: Tensor) -> list[Tensor]:
    def parts(x: Scalar) -> tuple[Scalar, Scalar]:
        wide = cast(x, F64)
        is_tiny, is_plain = abs(wide) < 2.0**-1000, (abs(x) > 0) & (abs(x) < math.inf)
        bits = bitcast(select(is_tiny, wide * 2.0**100, wide), I64)
        exponent = (bits >> 52 & 0x7FF) - select(is_tiny, 1122, 1022)
        fraction = bitcast(bits + ((1022 - (bits >> 52 & 0x7FF)) << 52), F64)
        return select(is_plain, fraction, wide), cast(select(is_plain, exponent, 0), I32)

    return [call.build.map(lambda x: parts(x)[0], x), call.build.map(lambda x: parts(x)[1], x)]
