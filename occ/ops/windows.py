"""The sliding window that convolution and pooling share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from occ.errors import OccError
from occ.ir.index import Dim, Shape, ceildiv, is_nonnegative, maximum, minimum
from occ.ir.scalar import Operand, Tensor
from occ.ops.builder import Builder
from occ.ops.padding import shifted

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
    def over(
        build: Builder,
        spatial: Shape,
        kernel: Shape,
        *,
        strides: tuple[int, ...],
        dilations: tuple[int, ...],
        pads: Sequence[int] | str,
        ceil_mode: bool = False,
    ) -> "Window":
        """`pads` has all axes' starts and then their ends, or is "same_upper" or "same_lower".

        Those two give an output for each stride, and say where the odd element of padding goes.
        """
        rank, overhangs = len(spatial), ceil_mode and not isinstance(pads, str)
        if len(kernel) != rank or not rank:
            raise OccError(f"the kernel has {len(kernel)} spatial axes, and the input has {rank}")
        axes = []
        for axis, (size, stride) in enumerate(zip(spatial, strides)):
            span = build.size(kernel[axis] - 1, "the kernel's reach") * dilations[axis] + 1
            if isinstance(pads, str):
                count = ceildiv(size, stride)
                padding = maximum((count - 1) * stride + span - size, 0)
                before = padding // 2 if pads == "same_upper" else padding - padding // 2
                after = padding - before
            else:
                before, after = pads[axis], pads[rank + axis]
                room = size + before + after - span
                count = room // stride + 1
                if overhangs:  # but a window may not start in the padding at the end
                    count = minimum(ceildiv(room, stride) + 1, ceildiv(size + before, stride))
            axes.append((before, after, build.size(count, "an output dimension")))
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
        return shifted(build, x, (0, 0, *self.before), build.shape((*x.shape[:2], *sizes)), value)
