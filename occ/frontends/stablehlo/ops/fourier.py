"""Fourier transforms over the last axes, one axis at a time."""

from functools import partial

from occ.frontends.onnx.ops.fourier import transform
from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.registry import lowering
from occ.frontends.stablehlo.values import Complex, Value, parts
from occ.ir.index import Dim, Shape, flatten, minimum, product, unflatten
from occ.ir.scalar import Scalar, cast, less, select
from occ.ir.semantics import F64
from occ.ops.builder import pick, replaced


@lowering("fft", on_complex="whole")
def fft(op: Op, x: Value) -> Value:
    kind, lengths, rank = op.choice("fft_type"), op.integers("fft_length"), parts(x)[0].rank
    last, is_inverse = rank - 1, kind.startswith("I")
    if kind == "RFFT":
        x = _along(op, x, last, lengths[-1] // 2 + 1, is_inverse)
    for axis in range(rank - len(lengths), last if "R" in kind else rank):
        x = _along(op, x, axis, parts(x)[0].shape[axis], is_inverse)
    if kind == "IRFFT":
        assert isinstance(x, Complex)
        return _along(op, _mirrored(op, x, lengths[-1]), last, lengths[-1], is_inverse).real
    return x


def _along(op: Op, x: Value, axis: int, bins: Dim, is_inverse: bool) -> Complex:
    """The inverse is the transform with the two parts swapped, before and after."""
    given = parts(x)[:: -1 if is_inverse else 1]
    shape = given[0].shape
    others, length = replaced(shape, axis), shape[axis]

    def signal(i: Shape) -> Scalar:
        row = unflatten(i[0], others)
        return cast(pick([part[(*row[:axis], i[1], *row[axis:])] for part in given], i[2]), F64)

    signals = op.build.compute((product(others), length, len(given)), signal)
    spectra = transform(op.build, signals, bins)

    def element(part: int, i: Shape) -> Scalar:
        value = spectra[flatten(replaced(i, axis), others), i[axis], part ^ is_inverse]
        return cast(value / length if is_inverse else value, op.type.held)

    real, imag = (
        op.build.compute(replaced(shape, axis, bins), partial(element, k)) for k in (0, 1)
    )
    return Complex(real, imag)


def _mirrored(op: Op, x: Complex, length: int) -> Complex:
    """The whole spectrum of a real signal, from its first half."""
    op.require_at_most(length // 2 + 1, x.real.shape[-1], "the number of frequencies needed")

    def folded(i: Shape) -> Shape:
        return (*i[:-1], minimum(i[-1], length - i[-1]))

    def imag(i: Shape) -> Scalar:
        return select(less(length, 2 * i[-1]), -x.imag[folded(i)], x.imag[folded(i)])

    shape = (*x.real.shape[:-1], length)
    return Complex(
        op.build.compute(shape, lambda i: x.real[folded(i)]), op.build.compute(shape, imag)
    )
