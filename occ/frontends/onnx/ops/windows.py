"""The sliding window that convolution and pooling share."""

from collections.abc import Sequence
from dataclasses import dataclass

from occ.errors import OccError
from occ.frontends.onnx.builder import Builder
from occ.frontends.onnx.node import Node
from occ.ir.index import Dim, Shape, ceildiv, maximum, minimum
from occ.ir.scalar import Operand, Scalar, Tensor, all_of, when, within


@dataclass(frozen=True)
class Window:
    """Each field has an entry for every spatial axis."""

    kernel: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    after: Shape
    output: Shape

    @staticmethod
    def read(node: Node, spatial: Shape, kernel: Shape, ceil_mode: bool = False) -> "Window":
        rank = len(spatial)
        if len(kernel) != rank or not rank:
            raise OccError(f"the kernel has {len(kernel)} spatial axes, and the input has {rank}")
        strides, dilations = (per_axis(node, name, rank, 1) for name in ("strides", "dilations"))
        pads = per_axis(node, "pads", 2 * rank, 0)
        mode = node.choice("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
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
            elif ceil_mode:
                # A window may not start in the padding at the end.
                count = ceildiv(size + before + after - span, stride) + 1
                count = minimum(count, ceildiv(size + before, stride))
            else:
                count = (size + before + after - span) // stride + 1
            axes.append((before, after, node.build.size(count, "an output dimension")))
        return Window(kernel, strides, dilations, *zip(*axes))

    def position(self, output: Sequence[Dim], tap: Sequence[Dim]) -> Shape:
        """Where a tap of one window falls in the padded input."""
        parts = zip(output, self.strides, tap, self.dilations, strict=True)
        return tuple(o * stride + k * dilation for o, stride, k, dilation in parts)

    def source(self, padded: Sequence[Dim]) -> Shape:
        return tuple(i - before for i, before in zip(padded, self.before, strict=True))

    def pad(self, build: Builder, x: Tensor, value: Operand) -> Tensor:
        """`x`, with `value` wherever a window reaches outside it."""
        spatial = x.shape[2:]
        last = self.position([n - 1 for n in self.output], [n - 1 for n in self.kernel])
        sizes = tuple(
            maximum(before + size + after, end + 1)
            for before, size, after, end in zip(self.before, spatial, self.after, last)
        )
        if sizes == spatial:
            return x

        def element(i: Shape) -> Scalar:
            source = self.source(i[2:])
            return when(all_of(list(map(within, source, spatial))), x[(*i[:2], *source)], value)

        return build.compute((*x.shape[:2], *sizes), element)


def per_axis(node: Node, name: str, count: int, least: int) -> tuple[int, ...]:
    """An attribute with `count` entries, whose default is also their lower limit."""
    values = node.integers(name, ()) or (least,) * count
    if len(values) != count or min(values) < least:
        raise OccError(f"{name!r} must be {count} numbers of at least {least}, not {list(values)}")
    return values
