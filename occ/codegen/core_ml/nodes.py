"""Spells a node of the graph in MIL, by its subscripts: as a map, a product, a window or a sum."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from occ.codegen.core_ml.payloads import Source, unrounded, whole
from occ.codegen.core_ml.values import WEIGHT, Ineligible, Value, make, number, reshaped, sliced
from occ.codegen.core_ml.views import arranged, linear, sizes_of, view
from occ.ir.graph import Compute
from occ.ir.index import Dim, Expr
from occ.ir.patterns import factors_of, is_reshape, varying
from occ.ir.scalar import Load
from occ.ir.semantics import BOOL, F32
from occ.targets.neural_engine import MAX_KERNEL

_REDUCTIONS = {"add": "reduce_sum", "max": "reduce_max", "min": "reduce_min"}


def lower_node(node: Compute, source: Source) -> Value:
    """A scalar has one axis here. Raises Ineligible."""
    sizes = [*node.reduction, *(n for x in (node.result, *node.reads()) for n in x.shape)]
    if any(isinstance(size, Expr) for size in sizes):
        raise Ineligible("its sizes are symbolic (see --dim)")
    if 0 in sizes:
        raise Ineligible("it is empty")
    for dtype in {x.dtype for x in (node.result, *node.reads())} - {F32, BOOL}:
        raise Ineligible(f"it computes with {'integers' if dtype.kind != 'f' else dtype}")
    axes = node.axes or (0,)
    if is_reshape(node):
        return reshaped(source(node.reads()[0]), sizes_of(axes))
    if not varying(node.reduction_axes) and not factors_of(node.body, node.combiner):
        return whole(source, node.body, axes)
    if node.combiner not in _REDUCTIONS or node.result.dtype != F32:
        raise Ineligible(f"the Neural Engine has no reduction by {node.combiner}")
    factors = [unrounded(x) for x in factors_of(node.body, node.combiner)]
    loads = [x for x in factors if isinstance(x, Load)]
    if len(loads) == 2:
        return _convolution(node, source, *loads) or _product(node, source, *loads)
    return _pool(node, source) or _reduction(node, source)


def _reduction(node: Compute, source: Source) -> Value:
    """Where it can, it keeps the axes of what it reads, so that nothing need be transposed."""
    steps, axes = varying(node.reduction_axes), node.axes or (0,)
    loops: Sequence[Dim] = [*varying(axes), *steps]
    for load in node.loads:
        if sorted(varying(load.indices), key=lambda x: x.position) == loops and all(
            x in (0, *loops) for x in load.indices
        ):
            loops = load.indices
    terms, kept = whole(source, node.body, loops), [0 if x in steps else x for x in loops]
    reduced = [position for position, x in enumerate(loops) if x in steps]
    total = make(
        _REDUCTIONS[node.combiner or ""], sizes_of(kept), x=terms, axes=reduced, keep_dims=True
    )
    return arranged(total, kept, axes)


def _product(node: Compute, source: Source, left: Load, right: Load) -> Value:
    if source(left.tensor).op == WEIGHT:
        left, right = right, left
    axes, depth = varying(node.axes), varying(node.reduction_axes)
    batch = [x for x in axes if x in left.leaves and x in right.leaves]
    rows, columns = (
        [x for x in axes if x in side.leaves and x not in batch] for side in (left, right)
    )
    if len(batch + rows + columns) < len(axes) or not set(depth) <= left.leaves & right.leaves:
        return _reduction(node, source)

    def matrices(load: Load, down: Sequence[Dim], across: Sequence[Dim]) -> Value:
        x = view(source(load.tensor), load, [*batch, *down, *across] or [0])
        return reshaped(
            x, [*sizes_of(batch), math.prod(sizes_of(down)), math.prod(sizes_of(across))]
        )

    a = matrices(left, rows, depth)
    shape = (*a.shape[:-1], math.prod(sizes_of(columns)))
    if source(right.tensor).op == WEIGHT and not batch:
        product = make("linear", shape, x=a, weight=matrices(right, columns, depth))
    else:
        b = matrices(right, depth, columns)
        product = make("matmul", shape, x=a, y=b, transpose_x=False, transpose_y=False)
    own: list[Dim] = [*batch, *rows, *columns]
    if own == axes:
        return reshaped(product, sizes_of(node.axes or (0,)))
    return arranged(reshaped(product, sizes_of(own)), own, node.axes)


@dataclass(frozen=True)
class _Window:
    x: Value
    taps: Sequence[Dim]
    strides: list[int]
    dilations: list[int]
    margins: list[int]

    @staticmethod
    def of(node: Compute, x: Value, load: Load, fill: float) -> "_Window | None":
        """That of the subscripts after the batch and the channel. It takes over a padding."""
        rank = len(load.indices) - 2
        if rank not in (1, 2) or len(node.axes) < rank + 2 or load.indices[0] != node.axes[0]:
            return None
        taps, strides, dilations, reached = list[Dim](), [], [], list(map(range, x.shape[:2]))
        for subscript, axis, size in zip(load.indices[2:], node.axes[-rank:], x.shape[2:]):
            if not (found := linear(subscript)) or found[0] or (axis != 0 and axis not in found[1]):
                return None
            others = [each for each in found[1] if each is not axis]
            if len(others) > 1 or not set(others) <= set(node.reduction_axes) - set(taps):
                return None
            taps.append(others[0] if others else 0)
            dilations.append(found[1][others[0]] if others else 1)
            span = (sizes_of(taps)[-1] - 1) * dilations[-1] + 1
            strides.append(found[1].get(axis, 1))  # type: ignore[arg-type]
            last = (sizes_of([axis])[0] - 1) * strides[-1] + span
            reached.append(range(size if size - last < strides[-1] else last))
        x = sliced(x, reached)
        if x.op == "pad" and x["constant_val"].number == fill and not any(x["pad"][:4]):
            spans = [n for size in sizes_of(taps) for n in (size, size)]
            if all(margin < span for margin, span in zip(x["pad"][4:], spans)):
                return _Window(x["x"], taps, strides, dilations, x["pad"][4:])
        return _Window(x, taps, strides, dilations, [0] * 2 * rank)

    @property
    def parameters(self) -> dict[str, object]:
        if max(sizes_of(self.taps)) > MAX_KERNEL:
            raise Ineligible(f"its window is over {MAX_KERNEL} wide")
        return {"x": self.x, "strides": self.strides, "pad_type": "custom", "pad": self.margins}


def _convolution(node: Compute, source: Source, image: Load, filters: Load) -> Value | None:
    x, w = source(image.tensor), source(filters.tensor)
    if w.op != WEIGHT or not (window := _Window.of(node, x, image, 0)):
        return None
    rank = len(window.taps)
    channels, spatial = node.axes[1:-rank], node.axes[-rank:]
    inner: Sequence[Dim] = [x for x in varying(node.reduction_axes) if x not in window.taps]
    inner = inner or [0]
    depth, groups = sizes_of(inner)[0], sizes_of(channels)[0] if channels[0] in image.leaves else 1
    is_grouped = image.indices[1] == channels[0] * depth * (groups > 1) + inner[0]
    is_shared = filters.leaves == set(varying([*channels, *inner, *window.taps]))
    if (
        len(inner) > 1
        or not (is_grouped and is_shared)
        or x.shape[:2] != (*sizes_of(node.axes[:1]), groups * depth)
    ):
        return None
    if max(sizes_of(window.taps)) > MAX_KERNEL:
        with suppress(Ineligible):  # patches that do not overlap are a product
            return _product(node, source, image, filters)
    count = math.prod(sizes_of(channels))
    kernel = view(w, filters, [*channels, *inner, *window.taps])
    result = make(
        "conv",
        [x.shape[0], count, *sizes_of(spatial)],
        weight=reshaped(kernel, [count, depth, *sizes_of(window.taps)]),
        dilations=window.dilations,
        groups=groups,
        **window.parameters,
    )
    return reshaped(result, sizes_of(node.axes))


def _pool(node: Compute, source: Source) -> Value | None:
    load, is_sum = node.body, node.combiner == "add"
    if not isinstance(load, Load) or node.combiner == "min" or len(load.indices) != len(node.axes):
        return None
    x, sizes = source(load.tensor), sizes_of(node.axes)
    if load.indices[:2] != node.axes[:2] or x.shape[:2] != tuple(sizes[:2]):
        return None
    if not any(len(found[1]) > 1 for found in map(linear, load.indices) if found):
        return None  # whole axes, unless they are padded
    window = _Window.of(node, x, load, 0 if is_sum else -math.inf)
    if (
        not window
        or set(window.dilations) != {1}
        or set(varying(window.taps)) != set(varying(node.reduction_axes))
    ):
        return None
    parameters = window.parameters | {"kernel_sizes": sizes_of(window.taps), "ceil_mode": False}
    if not is_sum:
        return make("max_pool", sizes, **parameters)
    mean = make("avg_pool", sizes, exclude_padding_from_average=False, **parameters)
    return make("mul", sizes, x=mean, y=number(math.prod(sizes_of(window.taps))))
