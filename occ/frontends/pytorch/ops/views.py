"""Operations that give the same elements another shape or order, or take a part of them."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from occ.errors import OccError
from occ.frontends.pytorch.call import Call, axes_of, axis_of, fixed, per_axis
from occ.frontends.pytorch.registry import aten
from occ.ir.conversions import decode, encode
from occ.ir.index import (
    MAX_SIZE,
    Dim,
    Shape,
    ceildiv,
    is_nonnegative,
    maximum,
    minimum,
    product,
    total,
)
from occ.ir.scalar import (
    Scalar,
    Tensor,
    apply,
    bitcast,
    cast,
    equal,
    from_index,
    less,
    when,
    within,
)
from occ.ops.axes import normal_axes, normal_axis
from occ.ops.builder import from_end, replaced
from occ.ops.checks import equal_share, require_shape
from occ.ops.indexing import Addressing, scattered
from occ.ops.padding import padded
from occ.ops.views import (
    flipped,
    forward_range,
    inferred_size,
    slice_along,
    slice_at,
    split_along,
    tiled,
)

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@aten("view", "reshape", "_unsafe_view", "view_copy", "_reshape_alias")
def reshape(call: Call, x: Tensor, sizes: Any, *_: Any) -> Tensor:
    build, shape = call.build, list(sizes)
    known = build.shape([size for size in shape if size != -1])
    if -1 in shape:
        inferred = inferred_size(x.shape, known)
        known = (*known[: shape.index(-1)], inferred, *known[shape.index(-1) :])
    count = product(known)
    build.check(equal(x.size, count), "cannot reshape {} elements into {}", x.size, count)
    return build.reshape(x, known)


aten("view_as", "reshape_as")(lambda call, x, other: reshape(call, x, other.shape))


@aten("flatten.using_ints", "prims.collapse")
def flatten(call: Call, x: Tensor, first: int, last: int) -> Tensor:
    start, end = axis_of(x, first), axis_of(x, last) + 1
    return call.build.reshape(x, (*x.shape[:start], product(x.shape[start:end]), *x.shape[end:]))


@aten("unflatten.int")
def unflatten(call: Call, x: Tensor, dim: int, sizes: list[Dim]) -> Tensor:
    return reshape(call, x, replaced(x.shape, axis_of(x, dim), *sizes))


@aten("unsqueeze")
def unsqueeze(call: Call, x: Tensor, dim: int) -> Tensor:
    axis = normal_axis(dim, x.rank + 1)
    return call.build.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


@aten("squeeze", "squeeze.dim", "squeeze.dims", "prims.squeeze")
def squeeze(call: Call, x: Tensor, dims: Any = None) -> Tensor:
    """Which axes go was settled when the program was traced, and a size must not change that."""
    axes = [] if dims == [] else axes_of(x, dims)
    symbolic = [axis for axis in axes if not isinstance(x.shape[axis], int)]
    ones = [axis for axis in axes if x.shape[axis] == 1]
    if x.rank - call.rank == len(ones) + len(symbolic):
        ones += symbolic
    for axis in axes:
        message = "whether a dimension is squeezed must not depend on its size, which is {}"
        call.build.check(equal(equal(x.shape[axis], 1), axis in ones), message, x.shape[axis])
    return call.build.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in ones])


@aten("permute", "prims.transpose")
def permute(call: Call, x: Tensor, order: Any) -> Tensor:
    return call.build.transpose(x, normal_axes(tuple(order), x.rank))


@aten("transpose.int", "t")
def transpose(call: Call, x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    swap = {axis_of(x, first): axis_of(x, second), axis_of(x, second): axis_of(x, first)}
    return permute(call, x, [swap.get(axis, axis) for axis in range(x.rank)])


@aten("expand", "broadcast_to")
def expand(call: Call, x: Tensor, sizes: Any, *_: Any) -> Tensor:
    own = (1,) * (len(sizes) - x.rank) + x.shape
    shape = [have if want == -1 else want for have, want in zip(own, sizes, strict=True)]
    return call.build.broadcast_to(x, call.build.shape(shape))


aten("expand_as")(lambda call, x, other: expand(call, x, other.shape))


@aten("prims.broadcast_in_dim")
def broadcast_in_dim(call: Call, x: Tensor, shape: list[Dim], axes: list[int]) -> Tensor:
    sizes = dict(zip(axes, x.shape))
    return expand(call, call.build.reshape(x, [sizes.get(k, 1) for k in range(len(shape))]), shape)


@aten("repeat")
def repeat(call: Call, x: Tensor, counts: list[Dim]) -> Tensor:
    x = call.build.reshape(x, (1,) * (len(counts) - x.rank) + x.shape)
    return tiled(call.build, x, counts)


@aten("flip", "prims.rev")
def flip(call: Call, x: Tensor, dims: list[int]) -> Tensor:
    return flipped(call.build, x, axes_of(x, dims) if dims else [])


@aten("roll")
def roll(call: Call, x: Tensor, shifts: Any, dims: Any) -> Tensor:
    """With no dimensions, it rolls the flattened tensor."""
    lines = x if dims and x.rank else call.build.reshape(x, (x.size,))
    moves = [0] * lines.rank
    for shift, dim in zip(per_axis(shifts, 1), per_axis(dims or 0, 1), strict=True):
        moves[axis_of(lines, dim)] += shift

    def element(i: Shape) -> Scalar:
        axes = zip(i, moves, lines.shape)
        return lines[[k if move == 0 else (k - move) % maximum(size, 1) for k, move, size in axes]]

    return call.build.reshape(call.build.compute(lines.shape, element), x.shape)


def _span(call: Call, size: Dim, start: Dim | None, end: Dim | None, step: Dim) -> tuple[Dim, Dim]:
    """The first subscript and the count of a slice."""
    call.build.check(less(0, step), "a step must be positive, not {}", step)
    first = 0 if start is None else start
    return forward_range(call.build, size, first, MAX_SIZE if end is None else end, step)


@aten("slice.Tensor", "slice_copy.Tensor")
def slice_(call: Call, x: Tensor, dim: int, start: Any, end: Any, step: Dim) -> Tensor:
    axis = axis_of(x, dim)
    return slice_along(call.build, x, axis, *_span(call, x.shape[axis], start, end, step), step)


@aten("slice_scatter")
def slice_scatter(
    call: Call, x: Tensor, part: Tensor, dim: int, start: Any, end: Any, step: Dim
) -> Tensor:
    axis, part = axis_of(x, dim), call.tensor(part)
    first, count = _span(call, x.shape[axis], start, end, step)
    require_shape(call.build, part, replaced(x.shape, axis, count), "the slice")

    def element(i: Shape) -> Scalar:
        offset = i[axis] - first
        inside = within(offset, count * step) & equal(offset % step, 0)
        return when(inside, part[replaced(i, axis, offset // step)], x[i])

    return call.build.compute(x.shape, element)


def _position(call: Call, given: Dim, size: Dim) -> Dim:
    fits = apply("le", -size, given) & less(given, size)
    call.build.check(fits, "index {} is out of range for a dimension of {}", given, size)
    return call.build.dim(from_end(from_index(given), size))


@aten("select.int", "select_copy.int")
def select_(call: Call, x: Tensor, dim: int, position: Dim) -> Tensor:
    axis = axis_of(x, dim)
    return slice_at(call.build, x, axis, _position(call, position, x.shape[axis]))


@aten("select_scatter")
def select_scatter(call: Call, x: Tensor, part: Tensor, dim: int, position: Dim) -> Tensor:
    axis, part = axis_of(x, dim), call.tensor(part)
    at = _position(call, position, x.shape[axis])
    require_shape(call.build, part, replaced(x.shape, axis), "the slice")
    return call.build.compute(
        x.shape, lambda i: when(equal(i[axis], at), part[replaced(i, axis)], x[i])
    )


@aten("split.Tensor", "split.sizes", "split_with_sizes", "unsafe_split.Tensor")
def split(call: Call, x: Tensor, sizes: Any, dim: int) -> list[Tensor]:
    axis = axis_of(x, dim)
    if not isinstance(sizes, list):
        whole = x.shape[axis]
        count = call.length or max(fixed(ceildiv(whole, maximum(sizes, 1)), "the count"), 1)
        sizes = [*[sizes] * (count - 1), whole - sizes * (count - 1)]
    return split_along(call.build, x, axis, sizes)


@aten("chunk", "unsafe_chunk")
def chunk(call: Call, x: Tensor, count: int, dim: int) -> list[Tensor]:
    return split(call, x, ceildiv(x.shape[axis_of(x, dim)], count), dim)


@aten("unbind.int")
def unbind(call: Call, x: Tensor, dim: int) -> list[Tensor]:
    count = fixed(x.shape[axis_of(x, dim)], "the size of its axis")
    return [select_(call, x, dim, position) for position in range(count)]


@aten("cat", "concat", "prims.cat")
def concatenate(call: Call, parts: list[Tensor], dim: int) -> Tensor:
    kept = [call.tensor(part) for part in parts if part.shape != (0,)] or parts[:1]
    return call.build.concat(kept, axis_of(kept[0], dim))


@aten("stack")
def stack(call: Call, parts: list[Tensor], dim: int) -> Tensor:
    return concatenate(call, [unsqueeze(call, part, dim) for part in parts], dim)


@aten("diagonal")
def diagonal(call: Call, x: Tensor, offset: int, first: int, second: int) -> Tensor:
    starts = {axis_of(x, first): max(-offset, 0), axis_of(x, second): max(offset, 0)}
    count = maximum(reduce(minimum, (x.shape[axis] - at for axis, at in starts.items())), 0)
    others = [axis for axis in range(x.rank) if axis not in starts]

    def element(i: Shape) -> Scalar:
        return x[[i[-1] + starts[a] if a in starts else i[others.index(a)] for a in range(x.rank)]]

    return call.build.compute((*(x.shape[axis] for axis in others), count), element)


@aten("diagonal_scatter")
def diagonal_scatter(call: Call, x: Tensor, part: Tensor, offset: int, *dims: int) -> Tensor:
    (rows, columns), part = (axis_of(x, dim) for dim in dims), call.tensor(part)
    require_shape(call.build, part, diagonal(call, x, offset, rows, columns).shape, "the diagonal")

    def element(i: Shape) -> Scalar:
        others = [k for axis, k in enumerate(i) if axis not in (rows, columns)]
        along = i[rows if offset >= 0 else columns]
        return when(equal(i[columns] - i[rows], offset), part[(*others, along)], x[i])

    return call.build.compute(x.shape, element)


@aten("unfold")
def unfold(call: Call, x: Tensor, dim: int, size: Dim, step: int) -> Tensor:
    if not x.rank:
        return expand(call, x, [size])
    axis = axis_of(x, dim)
    spare = call.build.size(x.shape[axis] - size, "what a window leaves of its axis")
    if step < 1:
        raise OccError(f"the step is {step}")
    shape = call.build.shape((*replaced(x.shape, axis, spare // step + 1), size))
    return call.build.compute(shape, lambda i: x[replaced(i[:-1], axis, i[axis] * step + i[-1])])


def _strided_places(
    call: Call, x: Tensor, sizes: Sequence[Dim], strides: list[Dim], offset: Any
) -> tuple[Shape, Addressing]:
    """The memory is the elements of `x` in row-major order."""
    build, shape, start = call.build, call.build.shape(sizes), offset or 0
    strides = [build.size(stride, "a stride") for stride in strides]

    def place(i: Sequence[Dim]) -> Shape:
        return (start + total([k * stride for k, stride in zip(i, strides, strict=True)]),)

    (last,) = place([size - 1 for size in shape])
    fits = (apply("le", 0, start) & less(last, x.size)) | equal(product(shape), 0)
    build.check(fits, "it reaches element {} of a tensor of {}", last, x.size)
    return shape, place


@aten("as_strided")
def as_strided(call: Call, x: Tensor, *layout: Any) -> Tensor:
    (shape, place), flat = _strided_places(call, x, *layout), call.build.reshape(x, (x.size,))
    return call.build.compute(shape, lambda i: flat[place(i)])


@aten("as_strided_scatter")
def as_strided_scatter(call: Call, x: Tensor, part: Tensor, *layout: Any) -> Tensor:
    build, (shape, place) = call.build, _strided_places(call, x, *layout)
    require_shape(build, part, shape, "the part")
    flat = scattered(build, build.reshape(x, (x.size,)), call.tensor(part), place)
    return build.reshape(flat, x.shape)


@aten("view.dtype")
def bit_cast(call: Call, x: Tensor, _: int) -> Tensor:
    """Between types of two sizes, the last axis changes its length. Low bytes come first."""
    build, (source, *_others), result = call.build, call.operand_types, call.types[0]
    assert source and result
    old, new = (np.dtype(f"u{type_.stored.itemsize}") for type_ in (source, result))
    codes = build.map(lambda x: bitcast(encode(x, source), old), x)
    if (count := old.itemsize // new.itemsize) > 1:

        def part(i: Shape) -> Scalar:
            return cast(codes[(*i[:-1], i[-1] // count)] >> i[-1] % count * 8 * new.itemsize, new)

        found = build.compute((*x.shape[:-1], x.shape[-1] * count), part)
    elif (count := new.itemsize // old.itemsize) > 1:

        def whole(i: Shape) -> Scalar:
            parts = (cast(codes[(*i[:-1], i[-1] * count + k)], new) for k in range(count))
            return reduce(operator.or_, (y << 8 * old.itemsize * k for k, y in enumerate(parts)))

        length = equal_share(build, x.shape[-1] * old.itemsize, new.itemsize, "bytes")
        found = build.compute((*x.shape[:-1], length), whole)
    else:
        found = codes
    return build.map(lambda code: decode(bitcast(code, result.stored), result), found)


@aten("pad")
def pad(call: Call, x: Tensor, margins: list[Dim], mode: str, value: Any = None) -> Tensor:
    """The margins are in pairs, from the last axis backwards."""
    if len(margins) % 2 or len(margins) > 2 * x.rank:
        raise OccError(f"it has {len(margins)} margins for a tensor of rank {x.rank}")
    filler = call.build.item(call.tensor(0 if value is None else value), "the value")

    def by(x: Tensor, margins: list[Dim], mode: str) -> Tensor:
        ends = (0,) * (2 * x.rank - len(margins)) + tuple(margins[::-1])
        return padded(call.build, x, ends[1::2], ends[::2], mode=_PAD_MODES[mode], value=filler)

    if mode in ("constant", "circular") or all(map(is_nonnegative, margins)):
        return by(x, margins, mode)
    # A negative margin crops. PyTorch does that last, so what is cropped is still copied.
    grown = by(x, [maximum(margin, 0) for margin in margins], mode)
    return by(grown, [minimum(margin, 0) for margin in margins], "constant")


aten("constant_pad_nd")(lambda call, x, margins, value: pad(call, x, margins, "constant", value))
for _rank in (1, 2, 3):
    aten(f"reflection_pad{_rank}d")(lambda call, x, margins: pad(call, x, margins, "reflect"))
    aten(f"replication_pad{_rank}d")(lambda call, x, margins: pad(call, x, margins, "replicate"))
