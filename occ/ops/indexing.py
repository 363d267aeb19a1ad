"""Reading and writing at positions given by data."""

from collections.abc import Callable

import numpy as np

from occ.errors import OccError
from occ.ir.index import Shape, maximum, unflatten
from occ.ir.scalar import Scalar, Tensor, apply, as_index, cast, from_index
from occ.ir.semantics import BOOL, I64
from occ.ops.builder import Builder, pick, replaced
from occ.ops.reductions import accumulated

# From a place in the indices or the updates to the place in the data that it stands for.
Addressing = Callable[[Shape], Shape]


def element_addresses(build: Builder, x: Tensor, indices: Tensor, axis: int) -> Addressing:
    """Checks indices that each replace one subscript, and maps a place in them to one in `x`."""
    if indices.rank != x.rank:
        raise OccError(f"its data has rank {x.rank}, but its indices have rank {indices.rank}")
    for k, (used, whole) in enumerate(zip(indices.shape, x.shape)):
        if k != axis:
            message = "its indices have a dimension of {} where its data has {}"
            build.check(apply("le", used, whole), message, used, whole)
    subscript = build.check_indices(indices, x.shape[axis])
    return lambda i: replaced(i, axis, as_index(subscript(indices[i])))


def tuple_addresses(build: Builder, indices: Tensor, extents: Shape) -> Addressing:
    """Checks the tuples along the last axis of `indices`, and maps a tuple's place to its value."""

    def checked(k: int) -> Callable[[Scalar], Scalar]:
        column = build.compute(indices.shape[:-1], lambda i: indices[(*i, k)])
        return build.check_indices(column, extents[k])

    subscripts = [checked(k) for k in range(len(extents))]
    return lambda i: tuple(as_index(f(indices[(*i, k)])) for k, f in enumerate(subscripts))


def take(build: Builder, x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """The slices of `x` at positions that are known to be in range."""
    shape, end = replaced(x.shape, axis, *positions.shape), axis + positions.rank
    return build.compute(shape, lambda i: x[(*i[:axis], positions[i[axis:end]], *i[end:])])


def scattered(
    build: Builder, x: Tensor, values: Tensor, address: Addressing, combiner: str | None = None
) -> Tensor:
    """`x` with the values written, or combined with what is there, in row-major order."""

    def step(y: Tensor, i: Shape) -> tuple:
        target = y[address(i)]
        return target, apply(combiner, target, values[i]) if combiner else values[i]

    return build.update(x, values.shape, step)


def nonzero_positions(build: Builder, x: Tensor) -> Tensor:
    """The row-major offsets of the elements that are not zero, in order."""
    if (array := build.array(x)) is not None:
        return build.constant(np.flatnonzero(array).astype(I64))
    flags = build.map(lambda x: cast(cast(x, BOOL), I64), build.reshape(x, (x.size,)))
    count = build.dim(build.reduce_axes(flags, [0], "add")[0], signed=False)
    ranks = accumulated(build, flags, 0)
    return build.update(
        build.full((count,), 0),
        flags.shape,
        lambda y, i: (y[ranks[i] - 1], from_index(i[0]), cast(flags[i], BOOL)),
    )


def nonzero(build: Builder, x: Tensor) -> Tensor:
    """The subscripts of the elements that are not zero, with a row for each axis."""
    offsets, shape = nonzero_positions(build, x), [maximum(dim, 1) for dim in x.shape]
    return build.compute(
        (x.rank, *offsets.shape), lambda i: pick(unflatten(as_index(offsets[i[1]]), shape), i[0])
    )
