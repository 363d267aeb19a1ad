"""A loop nest on flat buffers: what each kernel shape is given to emit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from occ.ir import index
from occ.ir.graph import Compute
from occ.ir.index import Dim, Var
from occ.ir.patterns import (
    BLOCK_PRODUCT,
    PAIRED_PRODUCT,
    Contraction,
    contraction_of,
    cost,
    divided_loop,
    estimate,
    extents,
    match_contraction,
    memory_order,
    varying,
)
from occ.ir.rewrite import Rewriter, substitute
from occ.ir.scalar import Load, Scalar, Tensor, less, walk, when
from occ.schedule import tuning
from occ.schedule.pieces import joined_rows
from occ.schedule.site import Site


@dataclass(frozen=True)
class Blocks:
    """A sum of sums. The inner loops give `total`, from which `term` is made for the outer ones."""

    total: Scalar
    term: Scalar


@dataclass(frozen=True)
class Reduction:
    axes: tuple[Var, ...]
    term: Scalar
    combiner: str
    total: Scalar  # stands for the combined terms in the nest's value
    blocks: Blocks | None = None
    is_paired: bool = False

    @property
    def outer_axes(self) -> tuple[Var, ...]:
        """The loops over the blocks, which come first."""
        return tuple(x for x in self.axes if self.blocks and x in self.blocks.total.leaves)

    @property
    def inner_axes(self) -> tuple[Var, ...]:
        return self.axes[len(self.outer_axes) :]

    @property
    def scalars(self) -> tuple[Scalar, ...]:
        return (self.term, self.blocks.term) if self.blocks else (self.term,)


@dataclass(frozen=True)
class Nest:
    """`target = value` at every point of `axes`."""

    axes: tuple[Var, ...]
    target: Load
    value: Scalar
    reduction: Reduction | None = None
    whole_panel: int = 0  # if set, a contraction may read on to a multiple of so many columns

    @staticmethod
    def of(stage: Compute, tail: Compute | None = None) -> "Nest":
        axes, element = tuple(varying(stage.axes)), stage.result[stage.axes]
        if stage.combiner is None:
            return Nest(axes, element, stage.body)
        summed = tuple(varying(stage.reduction_axes))
        # With a tail there is no buffer for the totals; without one they are just what is stored.
        total = Tensor(element.dtype, stage.result.shape)[stage.axes]
        give = Rewriter(on_load=lambda load: total if load is element else load)
        target, value = (tail.result[stage.axes], give(tail.body)) if tail else (element, total)
        return Nest(
            axes,
            target,
            value,
            Reduction(
                summed, stage.body, stage.combiner, total, None, stage.role == PAIRED_PRODUCT
            ),
            _whole_panel(stage),
        )

    def over_blocks(self, product: Compute) -> "Nest":
        """The nest with the block product that its term reads computed inside it."""
        outer = self.reduction
        assert outer
        (total,) = (load for load in outer.term.loads if load.tensor is product.result)
        first = 1 + max(axis.position for axis in (*self.axes, *outer.axes))
        steps = index.loop_vars(product.reduction, first)
        term = substitute(
            product.body, [*product.axes, *product.reduction_axes], [*total.indices, *steps]
        )
        axes = (*outer.axes, *varying(steps))
        return replace(
            self, reduction=replace(outer, axes=axes, term=term, blocks=Blocks(total, outer.term))
        )

    @property
    def scalars(self) -> tuple[Scalar, ...]:
        return (self.target, self.value, *(self.reduction.scalars if self.reduction else ()))

    @property
    def depth(self) -> Dim:
        return index.product(extents(self.reduction.axes)) if self.reduction else 1

    @property
    def contraction(self) -> Contraction | None:
        """The nest as a contraction whose columns are its innermost loop."""
        if not (self.axes and (reduction := self.reduction) and reduction.axes):
            return None
        return match_contraction(
            self.axes, self.axes[-1], reduction.term, reduction.combiner, reduction.is_paired
        )

    def widest(self, site: Site, axis: Dim, lanes: int, counts: Sequence[int]) -> int:
        """The first of `counts` vectors that the result can be stored in at once, with no gather.

        LLVM interleaves the long chains of instructions of such a vector's registers.
        """
        scalars = (self.target, self.value)
        return next((n for n in counts if site.is_dense(scalars, axis, n * lanes)), 1)

    def work(self, site: Site, points: Dim) -> Dim:
        """The vector instructions that so many points take."""
        per_point: Dim = cost(self.value) + 2 * len(self.value.loads) + 2
        if self.reduction:
            per_point += self.depth * max(cost(self.reduction.term), 1)
        return index.ceildiv(points * per_point, site.lanes(self.target.dtype))

    def rewritten(self, rewrite: Rewriter) -> "Nest":
        """The nest with new payloads, and with any loop that `rewrite` binds replaced or gone."""

        def loops(axes: Sequence[Var]) -> tuple[Var, ...]:
            return tuple(axis for axis in axes if rewrite.dim(axis) is axis)

        target, reduction = rewrite(self.target), self.reduction
        assert isinstance(target, Load)
        if reduction:
            term, total = rewrite(reduction.term), rewrite(reduction.total)
            if blocks := reduction.blocks:
                blocks = Blocks(rewrite(blocks.total), rewrite(blocks.term))
            reduction = replace(
                reduction, axes=loops(reduction.axes), term=term, total=total, blocks=blocks
            )
        return Nest(loops(self.axes), target, rewrite(self.value), reduction, self.whole_panel)

    def part(self, site: Site, start: int, end: int) -> "Nest":
        """The nest over a range of its innermost loop."""
        step = site.new_var(end - start)
        return self.respanned(self.axes[-1:], [step], [start + step])

    def sliced(self, site: Site, number: Dim, length: int) -> "Nest":
        """The nest that sums one slice of the outermost reduction loop onto those before it."""
        assert self.reduction
        axis, total = self.reduction.axes[0], self.reduction.total
        size = index.minimum(length, axis.extent - number * length)
        step = site.new_var(site.let(size, length + 1))
        so_far = total + when(less(0, number), self.target, 0)
        tail = Rewriter(on_load=lambda load: so_far if load is total else load)(self.value)
        value = when(less((number + 1) * length, axis.extent), so_far, tail)
        return replace(self, value=value).respanned([axis], [step], [number * length + step])

    def respanned(self, old: Sequence[Var], new: Sequence[Dim], values: Iterable[Dim]) -> "Nest":
        """The nest with the adjacent loops `old` taking `values` in terms of the loops `new`."""
        nest = self.rewritten(Rewriter(zip(old, values)))

        def spliced(axes: tuple[Var, ...]) -> tuple[Var, ...]:
            if old[0] not in axes:
                return axes
            start = axes.index(old[0])
            return (*axes[:start], *varying(new), *axes[start + len(old) :])

        if self.reduction and nest.reduction:
            nest = replace(
                nest, reduction=replace(nest.reduction, axes=spliced(self.reduction.axes))
            )
        return replace(nest, axes=spliced(self.axes))


def _whole_panel(stage: Compute) -> int:
    """Worked out early, since flat offsets of symbolic sizes hide it."""
    found = contraction_of(stage)
    if not found or len(found.right.loads) != 1 or stage.role == BLOCK_PRODUCT:
        return 0
    (load,), column = found.right.loads, found.column
    width = load.tensor.shape[-1] if load.tensor.rank else 0
    if not isinstance(width, int) or not width or isinstance(column.extent, int):
        return 0
    used = [
        pair for pair in zip(load.indices, load.tensor.shape) if column in index.leaves(pair[0])
    ]
    panels = column // width, index.ceildiv(column.extent, width)
    return width if used == [panels, (column % width, width)] else 0


def normalised(site: Site, nest: Nest, may_split: bool = True) -> Nest:
    """The same nest on flat offsets, with as few loops as leave its offsets linear."""
    flat: dict[Tensor, Tensor] = {}

    def flatten(load: Load) -> Scalar:
        if load.tensor not in flat:
            flat[load.tensor] = site.flat(load.tensor)
        return flat[load.tensor][load.offset]

    nest = nest.rewritten(Rewriter(on_load=flatten))
    nest = _split(site, nest) if may_split else nest
    if reduction := nest.reduction:
        order = memory_order(reduction.axes, reduction.term)
        axes = sorted(order, key=lambda axis: axis not in reduction.outer_axes)
        nest = replace(nest, reduction=replace(reduction, axes=tuple(axes)))
    return _with_padded_rows_joined(site, _coalesced(site, nest))


def _with_padded_rows_joined(site: Site, nest: Nest) -> Nest:
    """Short rows, such as pixels, become one if only a padding keeps them apart."""
    if nest.reduction or len(nest.axes) < 2:
        return nest
    outer, inner = nest.axes[-2:]
    if not isinstance(size := inner.extent, int) or size >= tuning.MIN_VECTOR_ROW:
        return nest
    place = site.new_var(outer.extent * size)
    if (value := joined_rows(nest.value, outer, inner, place)) is None:
        return nest
    joined = nest.respanned([outer, inner], [place], [place // size, place % size])
    is_contiguous = index.coefficient(joined.target.offset, place) == 1
    return replace(joined, value=value) if is_contiguous else nest


def _subscripts(nest: Nest) -> list[Dim]:
    return [i for x in walk(*nest.scalars) for i in x.indices]


def _split(site: Site, nest: Nest) -> Nest:
    """Splits a loop that a subscript divides by a factor of its extent, as after a reshape."""
    # A reduction's parallel loops stay whole: there a division picks the panel of packed weights.
    loops = nest.reduction.axes if nest.reduction else nest.axes
    if not (found := divided_loop(loops, _subscripts(nest))):
        return nest
    loop, factor = found
    if not nest.reduction and loop is loops[-1] and _reads_across(nest, factor):
        return nest
    outer, inner = site.new_var(loop.extent // factor), site.new_var(factor)
    return _split(site, nest.respanned([loop], [outer, inner], [outer * factor + inner]))


def _reads_across(nest: Nest, factor: Dim) -> bool:
    """Whether a map's rows, too short once split, are better left whole and transposed."""
    *outer, inner = nest.axes
    offsets = [x.offset for x in nest.value.loads if inner in x.leaves]
    long_axes = [axis for axis in outer if estimate(axis.extent) >= tuning.MIN_VECTOR_ROW]
    return estimate(factor) < tuning.MIN_VECTOR_ROW and any(
        all(index.coefficient(x, axis) == 1 for x in offsets) for axis in long_axes
    )


def _coalesced(site: Site, nest: Nest) -> Nest:
    subscripts = _subscripts(nest)
    for outer, inner in (
        *pairwise(nest.axes),
        *pairwise(nest.reduction.axes if nest.reduction else ()),
    ):
        strides = [(index.coefficient(x, outer), index.coefficient(x, inner)) for x in subscripts]
        if all(b is not None and a == b * inner.extent for a, b in strides):
            merged = site.new_var(outer.extent * inner.extent)
            return _coalesced(site, nest.respanned([outer, inner], [merged], [0, merged]))
    return nest
