"""The sliding window that convolution and pooling share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.ir.index import Dim, Shape, ceildiv, is_nonnegative, maximum, minimum
from occ.ir.scalar import Operand, Scalar, Tensor, all_of, when, within
from occ.ops.builder import Builder
from occ.ops.limits import check_shape

_MAX_STEP = 2**31 - 1  # keeps a product of a stride and a position within 64 bits
_MAX_UNTRIMMED = 16  # a kernel up to this size keeps its fixed length, whatever the input's


@dataclass(frozen=True)
class Window:
    """Each field has an entry for every spatial axis."""

    kernel: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    after: Shape
    output: Shape
    overhangs: bool = False  # whether the last window may reach past the padding

    @staticmethod
    def read(node: Node, spatial: Shape, kernel: Shape, ceil_mode: bool = False) -> "Window":
        rank = len(spatial)
        if len(kernel) != rank or not rank:
            raise OccError(f"the kernel has {len(kernel)} spatial axes, and the input has {rank}")
        strides, dilations = (per_axis(node, name, rank, 1) for name in ("strides", "dilations"))
        pads, mode = per_axis(node, "pads", 2 * rank, 0), auto_pad(node)
        overhangs = ceil_mode and mode == "NOTSET"
        axes = []
        for axis, (size, stride) in enumerate(zip(spatial, strides)):
            span = node.build.size(kernel[axis] - 1, "the kernel's reach") * dilations[axis] + 1
            before: Dim = pads[axis] if mode == "NOTSET" else 0
            after: Dim = pads[rank + axis] if mode == "NOTSET" else 0
            if mode.startswith("SAME"):
                count = ceildiv(size, stride)
                padding = maximum((count - 1) * stride + span - size, 0)
                before = padding // 2 if mode == "SAME_UPPER" else padding - padding // 2
                after = padding - before
            elif overhangs:
                # A window may not start in the padding at the end.
                count = ceildiv(size + before + after - span, stride) + 1
                count = minimum(count, ceildiv(size + before, stride))
            else:
                count = (size + before + after - span) // stride + 1
            axes.append((before, after, node.build.size(count, "an output dimension")))
        starts, ends, output = zip(*axes)
        return Window(kernel, strides, dilations, starts, ends, output, overhangs)

    def trimmed(self, spatial: Shape) -> "Window":
        """For a pool: the window without the taps that fall outside the input at every position."""
        kernel, before = list(self.kernel), list(self.before)
        for axis, (size, dilation) in enumerate(zip(spatial, self.dilations)):
            if is_nonnegative(_MAX_UNTRIMMED - kernel[axis]):
                continue
            last_start = maximum(self.output[axis] - 1, 0) * self.strides[axis]
            first = maximum(before[axis] - last_start, 0) // dilation
            past = minimum(kernel[axis], ceildiv(before[axis] + size, dilation))
            first = minimum(first, maximum(past - 1, 0))
            kernel[axis], before[axis] = maximum(past - first, 1), before[axis] - first * dilation
        if tuple(kernel) == self.kernel:
            return self
        after = (0,) * len(kernel)
        return replace(
            self, kernel=tuple(kernel), before=tuple(before), after=after, overhangs=True
        )

    def position(self, output: Sequence[Dim], tap: Sequence[Dim]) -> Shape:
        """Where a tap of one window falls in the padded input."""
        parts = zip(output, self.strides, tap, self.dilations, strict=True)
        return tuple(o * stride + k * dilation for o, stride, k, dilation in parts)

    def source(self, padded: Sequence[Dim]) -> Shape:
        return tuple(i - before for i, before in zip(padded, self.before, strict=True))

    def pad(self, build: Builder, x: Tensor, value: Operand) -> Tensor:
        """`x`, with `value` wherever a window reaches outside it."""
        sizes = [a + size + b for a, size, b in zip(self.before, x.shape[2:], self.after)]
        if self.overhangs:
            last = self.position([n - 1 for n in self.output], [n - 1 for n in self.kernel])
            sizes = [maximum(size, end + 1) for size, end in zip(sizes, last)]
        return shifted(build, x, (0, 0, *self.before), (*x.shape[:2], *sizes), value)


def shifted(
    build: Builder, x: Tensor, offsets: Sequence[Dim], shape: Sequence[Dim], value: Operand = 0
) -> Tensor:
    """`x` moved by `offsets` on a canvas of `value`, which crops whatever falls outside."""
    if tuple(shape) == x.shape and all(offset == 0 for offset in offsets):
        return x

    def element(i: Shape) -> Scalar:
        source = [place - offset for place, offset in zip(i, offsets, strict=True)]
        return when(all_of(list(map(within, source, x.shape))), x[source], value)

    check_shape(tuple(shape))
    return build.compute(build.shape(shape), element)


def auto_pad(node: Node) -> str:
    return node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def per_axis(node: Node, name: str, count: int, least: int) -> tuple[int, ...]:
    """An attribute with `count` entries, whose default is also their lower limit."""
    values = node.integers(name, ()) or (least,) * count
    if len(values) != count or min(values, default=least) < least:
        raise OccError(f"{name!r} must be {count} numbers of at least {least}, not {list(values)}")
    if max(values, default=least) > _MAX_STEP:
        raise OccError(f"{name!r} is {list(values)}, past the limit of {_MAX_STEP}")
    return values
