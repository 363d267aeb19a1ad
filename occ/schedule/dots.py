"""Tells which contractions a dot-product instruction can compute."""

from occ.abi.element_types import BFLOAT16
from occ.ir import index
from occ.ir.conversions import Conversion
from occ.ir.patterns import Contraction
from occ.ir.ranges import value_range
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


def longest_run(dot: Dot, found: Contraction, is_paired: bool) -> int:
    """Unless the weights have been paired, it is proved from the payloads alone."""
    if is_paired and dot.widening and not dot.is_swapped:
        return 2
    return dot.run(value_range(found.left), value_range(found.right)) if dot.widening else 1


def dots_for(target: TargetArch, found: Contraction, is_paired: bool = False) -> list[Dot]:
    """The instructions that multiply these factors. The right one may be widened on the way."""
    a, b = narrow_source(found.left), narrow_source(found.right)
    if a is None or b is None:
        return []
    return [
        dot
        for dot in target.dots(found.left.dtype)
        if a.dtype == dot.left
        and (b.dtype == dot.right or (dot.right == I16 and b.dtype.itemsize == 1))
        and longest_run(dot, found, is_paired)
    ]


def usable_dots(site: Site, reduction: Reduction, found: Contraction) -> list[Dot]:
    """Those for whose groups the innermost reduction loop, and the operands, are laid out."""
    if len(reduction.inner_axes) < 2 or not (
        dots := dots_for(site.target, found, reduction.is_paired)
    ):
        return []
    step = reduction.axes[-1]
    operands = [x for x in reduction.term.loads if step in x.leaves or not reduction.is_paired]
    if any(index.coefficient(x.offset, step) != 1 for x in operands):
        return []
    strides = site.lane_strides([found.right], found.column, site.lanes(dots[0].total))
    return [dot for dot in dots if step.extent == dot.group and strides == {dot.group}]
