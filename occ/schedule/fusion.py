"""How the stages of a kernel share their loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from occ.ir import index
from occ.ir.graph import Compute
from occ.ir.index import Dim, Expr, Shape
from occ.ir.patterns import can_be_tail, contraction_of, shared_axes, sums_blocks
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Load, Scalar, Tensor
from occ.schedule.masking import Mask, find_mask
from occ.schedule.nest import Nest
from occ.schedule.site import Site


@dataclass(frozen=True, eq=False)
class Step:
    """What becomes one loop nest. The stage holds the schedule, and its tail has none."""

    stage: Compute
    tail: Compute | None = None
    blocks: Compute | None = None  # between the two, if the stage is a block product

    @cached_property
    def nest(self) -> Nest:
        if self.blocks:
            return Nest.of(self.blocks, self.tail).over_blocks(self.stage)
        return Nest.of(self.stage, self.tail)

    @property
    def is_product(self) -> bool:
        return contraction_of(self.stage) is not None


def steps_of(stages: Sequence[Compute]) -> list[Step]:
    """Pairs each reduction with the map that alone reads it, if it can be the tail."""
    if len(stages) in (2, 3) and sums_blocks(product := stages[0], blocks := stages[1]):
        tail = stages[2] if stages[2:] else None
        if not tail or (can_be_tail(blocks, tail) and product.result not in tail.reads()):
            return [Step(product, tail, blocks)]
    tails: dict[Compute, Compute] = {}
    for stage in stages:
        users = [user for user in stages if stage.result in user.reads()]
        if stage.reduction and len(users) == 1 and can_be_tail(stage, users[0]):
            tails[users[0]] = stage
    return [
        Step(tails[stage], stage) if stage in tails else Step(stage)
        for stage in stages
        if stage not in tails.values()
    ]


class Fusion:
    """A task takes one row through every step, or a block of rows if there are contractions."""

    def __init__(self, stages: Sequence[Compute]) -> None:
        self.steps = steps_of(stages)
        self.shared = dict(zip((stage.result for stage in stages), shared_axes(stages)))
        last = stages[-1].result
        self.outer = [last.shape[axis] for axis in self.shared[last]]
        products = [(s, c) for s in stages if (c := contraction_of(s))]
        self.is_blocked = bool(self.outer and products) and all(
            s.axes[self.shared[s.result][-1]] in c.rows for s, c in products
        )
        self.length = self.outer.pop() if self.is_blocked else 1  # of the loop cut into blocks
        self.mask = find_mask(stages, self.shared) if self.is_blocked else None

    def grid(self, block: int) -> Shape:
        """The loops over the tasks."""
        return (*self.outer, index.ceildiv(self.length, block))

    def scratch(self, block: int) -> dict[Tensor, Tensor]:
        """A task's part of each intermediate result. A map overwrites an operand that is done."""
        scratch: dict[Tensor, Tensor] = {}
        for number, step in enumerate(self.steps[:-1]):
            stage, result = step.stage, (step.tail or step.stage).result
            axes = self.shared[stage.result]
            shape: Shape = tuple(
                (block if axis == axes[-1] else 1) if axis in axes else extent
                for axis, extent in enumerate(result.shape)
            )
            scratch[result] = Tensor(result.dtype, shape)
            later = (part for s in self.steps[number + 1 :] for part in (s.stage, s.tail) if part)
            needed = {tensor for part in later for tensor in part.reads()}
            for tensor in stage.reads() if not stage.reduction else ():
                old = scratch.get(tensor)
                fits = old and (old.dtype, old.shape) == (result.dtype, shape)
                is_aligned = all(x.indices == stage.axes for x in stage.loads if x.tensor is tensor)
                if fits and is_aligned and tensor not in needed:
                    scratch[result] = scratch[tensor]
        return scratch


class Task:
    """The rows that one task of a fused kernel takes: `size` of them, from `first`."""

    def __init__(
        self,
        site: Site,
        fusion: Fusion,
        block: int,
        scratch: dict[Tensor, Tensor],
        number: Dim,
        skips_masked: bool,
    ) -> None:
        self._site = site
        self._fusion, self._scratch, length = fusion, scratch, fusion.length
        *self._position, part = site.unflatten(number, fusion.grid(block))
        self.first: Dim = part * block
        self.size: Dim = block
        if isinstance(length, Expr):
            unit = index.common_factor(length, block)
            self.size = (
                site.opaque(index.minimum(block // unit, (length - self.first) // unit)) * unit
            )
        else:
            # The last block overlaps the one before, and stores the same values there.
            self.first = site.let(index.minimum(self.first, length - block), length - block + 1)
        self._seen = self._keys_seen(fusion.mask) if fusion.mask and skips_masked else None

    def _keys_seen(self, mask: Mask) -> Dim:
        """At least one, so that a row which sees none still gets its NaNs."""
        end: Dim = 1
        for stage, own in mask.ends:
            axes = [stage.axes[axis] for axis in self._fusion.shared[stage.result]]
            at_last_row = Rewriter(zip(axes, (*self._position, self.first + self.size - 1)))
            end = index.maximum(end, at_last_row.dim(own))
        return self._site.opaque(index.minimum(end, mask.length))

    def nest(self, step: Step, row: Dim) -> Nest:
        """The step at one row of the block. For a contraction, `row` is a loop of the nest."""
        stage, nest = step.stage, step.nest
        axes = [stage.axes[axis] for axis in self._fusion.shared[stage.result]]
        if self._fusion.is_blocked and isinstance(axis := axes[-1], index.Var):
            nest = nest.respanned([axis], [row] if step.is_product else [], [self.first + row])
        if (mask := self._fusion.mask) and self._seen is not None:
            for loop in (*nest.axes, *(nest.reduction.axes if nest.reduction else ())):
                if loop.extent is mask.length:
                    key = self._site.new_var(self._seen)
                    nest = nest.respanned([loop], [key], [key])
        return nest.rewritten(Rewriter(zip(axes, self._position), self._localised))

    def _localised(self, load: Load) -> Scalar:
        if load.tensor not in self._scratch:
            return load
        axes = self._fusion.shared[load.tensor]
        indices = [
            x - self.first if self._fusion.is_blocked and i == axes[-1] else 0 if i in axes else x
            for i, x in enumerate(load.indices)
        ]
        return self._scratch[load.tensor][indices]
