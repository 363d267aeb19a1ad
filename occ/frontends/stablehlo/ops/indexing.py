"""Reads and writes at positions that data gives. A read is moved in range; a write is dropped."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from occ.errors import OccError
from occ.frontends.stablehlo.op import Op
from occ.frontends.stablehlo.registry import lowering
from occ.ir.index import INT64_MAX, Dim, Shape, product
from occ.ir.scalar import Scalar, Tensor, all_of, apply, as_index, cast, equal, within
from occ.ir.semantics import I64, U64
from occ.ir.stablehlo import GatherDimensionNumbers, ScatterDimensionNumbers


@dataclass(frozen=True)
class _Slices:
    """How a tensor of slices, a gather's result or a scatter's updates, lies in the operand."""

    indices: Tensor
    vector_axis: int
    window_axes: Sequence[int]  # of the tensor of slices
    indexed: Sequence[int]  # the operand's axis for each entry of an index vector
    dropped: Sequence[int]  # the operand's axes along which a slice is one element and has no axis
    batched: dict[int, int]  # the axis of the indices that goes with an axis of the operand

    @property
    def batch_shape(self) -> Shape:
        return tuple(d for axis, d in enumerate(self.indices.shape) if axis != self.vector_axis)

    def kept_axes(self, rank: int) -> list[int]:
        return [a for a in range(rank) if a not in self.dropped and a not in self.batched]

    def starts(self, i: Shape) -> dict[int, Scalar]:
        """Where the slice that holds element `i` starts, along the indexed axes."""
        entries = (self.indices[self._entry(i, k)] for k in range(len(self.indexed)))
        return dict(zip(self.indexed, map(_as_int64, entries)))

    def offsets(self, i: Shape, rank: int) -> list[Dim]:
        """The element's position in the operand, were that start zero."""
        found = {axis: self._entry(i, 0)[other] for axis, other in self.batched.items()}
        found |= {axis: i[own] for axis, own in zip(self.kept_axes(rank), self.window_axes)}
        return [found.get(axis, 0) for axis in range(rank)]

    def check_against(self, op: Op, x: Tensor) -> None:
        for axis, other in self.batched.items():
            op.build.same(x.shape[axis], self.indices.shape[other], "the batch sizes")
        if self.vector_axis < self.indices.rank:
            length = self.indices.shape[self.vector_axis]
            op.build.same(length, len(self.indexed), "the lengths of an index")

    def _entry(self, i: Shape, k: int) -> Shape:
        batch = [position for axis, position in enumerate(i) if axis not in self.window_axes]
        batch.insert(self.vector_axis, k)
        return tuple(batch[: self.indices.rank])


@lowering("gather", "dynamic_gather", on_complex="parts")
def gather(op: Op, x: Tensor, indices: Tensor, given: Tensor | None = None) -> Tensor:
    numbers = GatherDimensionNumbers(op.attribute("dimension_numbers"))
    slices = _Slices(
        indices,
        numbers.index_vector_dim,
        numbers.offset_dims,
        numbers.start_index_map,
        numbers.collapsed_slice_dims,
        dict(zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims)),
    )
    slices.check_against(op, x)
    sizes = op.integers("slice_sizes") if given is None else op.shape(op.dims(given))
    window = {axis: sizes[axis] for axis in slices.kept_axes(x.rank)}
    shape = list(slices.batch_shape)
    for axis, size in zip(slices.window_axes, window.values()):
        shape.insert(axis, size)
    room = [size - window.get(axis, 1) for axis, size in enumerate(x.shape)]
    for axis, spare in enumerate(room):
        fits = apply("le", 0, spare) | equal(product(shape), 0)
        op.build.check(fits, "a slice of {} is taken from {}", window.get(axis, 1), x.shape[axis])

    def element(i: Shape) -> Scalar:
        place = slices.offsets(i, x.rank)
        for axis, start in slices.starts(i).items():
            place[axis] += as_index(_clamped(op.build.known(start), room[axis]))
        return x[place]

    return op.build.compute(shape, element)


@lowering("scatter", on_complex="parts")
def scatter(op: Op, *operands: Tensor) -> list[Tensor]:
    count = len(operands) // 2
    bases, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    numbers = ScatterDimensionNumbers(op.attribute("scatter_dimension_numbers"))
    slices = _Slices(
        indices,
        numbers.index_vector_dim,
        numbers.update_window_dims,
        numbers.scattered_dims_to_operand_dims,
        numbers.inserted_window_dims,
        dict(zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims)),
    )
    slices.check_against(op, bases[0])
    whole, shape = op.context.common_shape(*bases), op.context.common_shape(*updates)
    batch = [size for axis, size in enumerate(shape) if axis not in slices.window_axes]
    for a, b in zip(batch, slices.batch_shape):
        op.build.same(a, b, "the numbers of updates and of indices")
    window = dict(zip(slices.kept_axes(len(whole)), (shape[a] for a in slices.window_axes)))
    combine = op.scalar_function()

    def step(number: int, result: Tensor, i: Shape) -> tuple:
        place, starts = slices.offsets(i, len(whole)), slices.starts(i)
        fits = [
            within(starts.get(axis, 0), size - window.get(axis, 1) + 1)
            for axis, size in enumerate(whole)
        ]
        for axis, start in starts.items():
            place[axis] += as_index(start)
        others = [Tensor(base.dtype, ())[()] for base in bases]
        old = [result[place] if k == number else other for k, other in enumerate(others)]
        value = combine(*old, *(update[i] for update in updates))[number]
        if not set(others).isdisjoint(value.loads):
            raise OccError("each of its results must depend on no other")
        return result[place], cast(value, result.dtype), all_of(fits)

    return [op.build.update(base, shape, partial(step, k)) for k, base in enumerate(bases)]


@lowering("dynamic_slice", on_complex="parts")
def dynamic_slice(op: Op, x: Tensor, *given: Tensor) -> Tensor:
    shape = op.integers("slice_sizes")
    starts = _slice_starts(op, x, shape, given)
    return op.build.compute(shape, lambda i: x[[a + k for a, k in zip(starts, i)]])


@lowering("dynamic_update_slice", on_complex="parts")
def dynamic_update_slice(op: Op, x: Tensor, part: Tensor, *given: Tensor) -> Tensor:
    starts = _slice_starts(op, x, part.shape, given)
    if part.shape == x.shape:
        return part
    return op.build.update(
        x, part.shape, lambda y, i: (y[[a + k for a, k in zip(starts, i)]], part[i])
    )


def _slice_starts(op: Op, x: Tensor, shape: Sequence[Dim], given: Sequence[Tensor]) -> list[Dim]:
    starts = []
    for whole, size, start in zip(x.shape, shape, given):
        op.require_at_most(size, whole, "the size of a slice")
        starts.append(op.build.dim(_clamped(_as_int64(op.item(start)), whole - size), signed=False))
    return starts


def _as_int64(x: Scalar) -> Scalar:
    return cast(apply("min", x, INT64_MAX) if x.dtype == U64 else x, I64)


def _clamped(start: Scalar, last: Dim) -> Scalar:
    return cast(0, I64) if last == 0 else apply("min", apply("max", start, 0), last)
