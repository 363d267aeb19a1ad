"""Tells which contractions a dot-product instruction can compute."""

from occ.abi.element_types import BFLOAT16
from occ.ir import index
from occ.ir.conversions import Conversion
from occ.ir.patterns import Contraction
from occ.ir.scalar import Scalar, is_op
from occ.ir.semantics import I8, I16, I32, U8, U16, U32
from occ.schedule.nest import Reduction
from occ.schedule.site import Site
from occ.targets import TargetArch
from occ.targets.dots import Dot


def narrow_source(factor: Scalar) -> Scalar | None:
    """The 8- or 16-bit value that a factor of a contraction is widened from."""
    if isinstance(factor, Conversion):
        return factor.args[0] if (factor.op, factor.type) == ("decode", BFLOAT16) else None
    factor = _without_sign_casts(factor)
    is_widened = (
        factor.dtype.kind != "f"
        and is_op(factor, "cast")
        and factor.args[0].dtype in (I8, U8, I16, U16)
    )
    return factor.args[0] if is_widened else None


def _without_sign_casts(x: Scalar) -> Scalar:
    while is_op(x, "cast") and {x.dtype, x.args[0].dtype} == {I32, U32}:
        x = x.args[0]
    return x


def dot_for(target: TargetArch, found: Contraction) -> Dot | None:
    """The instruction that multiplies these factors. The right one may be widened on the way."""
    dot, a, b = target.dot(found.left.dtype), narrow_source(found.left), narrow_source(found.right)
    if dot is None or a is None or b is None or a.dtype != dot.left:
        return None
    return dot if b.dtype == dot.right or (dot.right == I16 and b.dtype.itemsize == 1) else None


def usable_dot(site: Site, reduction: Reduction, found: Contraction) -> Dot | None:
    """The instruction for the innermost reduction loop, if the operands are laid out for one."""
    dot = dot_for(site.target, found)
    if dot is None or len(reduction.axes) < 2 or (step := reduction.axes[-1]).extent != dot.group:
        return None
    is_grouped = all(index.coefficient(x.offset, step) == 1 for x in reduction.term.loads)
    strides = site.lane_strides([found.right], found.column, site.lanes(dot.total))
    return dot if is_grouped and strides == {dot.group} else None
