"""Fourier transforms over the last axes, one axis at a time."""

from collections.abc import Sequence

from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.registry import lowering
from occ.frontends.stablehlo.values import Complex, Value, parts
from occ.ir.index import Dim
from occ.ir.scalar import Tensor
from occ.ops.axes import around_axis
from occ.ops.builder import replaced
from occ.ops.fourier import dft_along
from occ.ops.views import slice_at, stacked


@lowering("fft", on_complex="whole")
def fft(op: Op, x: Value) -> Value:
    """The real signal's axis, if there is one, is the last: it goes first, or last if inverse."""
    kind, lengths, rank = op.choice("fft_type"), op.integers("fft_length"), parts(x)[0].rank
    axes = list(range(rank - len(lengths), rank))
    if kind == "IRFFT":
        present = parts(x)[0].shape[-1]
        op.require_at_most(lengths[-1] // 2 + 1, present, "the number of frequencies needed")
    for axis in axes[-1:] + axes[:-1] if kind == "RFFT" else axes:
        onesided = "R" in kind and axis == rank - 1
        length = lengths[-1] if onesided else parts(x)[0].shape[axis]
        x = _along(op, parts(x), axis, length, kind.startswith("I"), onesided)
    return x


def _along(
    op: Op, xs: Sequence[Tensor], axis: int, length: Dim, inverse: bool, onesided: bool
) -> Value:
    build, shape = op.build, xs[0].shape
    lines = stacked(build, [build.reshape(x, around_axis(build, shape, axis)) for x in xs], 3)
    y = dft_along(build, lines, length, parts=len(xs), inverse=inverse, onesided=onesided)
    y = build.reshape(
        build.converted(y, op.type.held), (*replaced(shape, axis, y.shape[1]), y.shape[3])
    )
    real = slice_at(build, y, len(shape), 0)
    return real if inverse and onesided else Complex(real, slice_at(build, y, len(shape), 1))
