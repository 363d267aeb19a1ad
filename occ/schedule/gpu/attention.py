"""Recognises a softmax between two products, which can then be taken a block of keys at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

from occ.ir import index
from occ.ir.elementary.exponentials import exp_of_nonpositive
from occ.ir.graph import Compute
from occ.ir.index import Dim, Var
from occ.ir.patterns import can_be_tail, factors_of, shared_axes, varying
from occ.ir.rewrite import Rewriter, substitute
from occ.ir.scalar import Load, Scalar, Tensor, apply, is_op, select
from occ.ir.semantics import F32
from occ.schedule.choices import Choices
from occ.schedule.gpu.products import size_of, take_reads
from occ.schedule.gpu.rows import Inliner
from occ.schedule.gpu.runs import THREADS, power_of_two_from, take_run
from occ.schedule.gpu.tilings import PADDING, Tiling
from occ.schedule.masking import find_mask
from occ.schedule.nest import Nest
from occ.targets.gpus import GPU

WIDTH = 16  # threads that share a row
_MAX_COLUMNS = 256


@dataclass(frozen=True)
class Attention:
    """The loops are those of `nest`, the second product with its tail."""

    nest: Nest
    batch: tuple[Var, ...]
    rows: tuple[Var, ...]
    columns: tuple[Var, ...]
    key: Var
    features: tuple[Var, ...]  # that the first product sums over
    queries: Scalar
    keys: Scalar
    values: Scalar
    product: Load  # stands for the first product in `score`
    score: Scalar
    largest: Load  # and these two for the softmax's totals in the tail
    total: Load
    is_normalised: bool  # whether the weights are divided by `total`, or else the tail does that
    drops_nan: bool  # whether weights that are NaN count as 0
    ends: tuple[Dim, ...]  # a row sees no key from the largest on; each rises with the rows

    def tilings(self, rows: int, keys: int, depth: int) -> tuple[Tiling, Tiling]:
        """Those of the two products, whose threads have the same rows."""
        columns = max(power_of_two_from(index.bounds(size_of(self.columns))[1]), WIDTH)
        height = rows * WIDTH // THREADS
        first, second = (Tiling(rows, n, depth, (height, n // WIDTH)) for n in (keys, columns))
        return first, second

    def workgroup_bytes(self, rows: int, keys: int, depth: int) -> int:
        first, second = self.tilings(rows, keys, depth)
        weights = (rows * (keys + PADDING) + rows * WIDTH) * 4  # and the rows' partial totals
        return first.workgroup_bytes(4) + weights + second.operand_bytes(second.columns, 4)


def find_attention(stages: Sequence[Compute]) -> Attention | None:
    reductions = [stage for stage in stages if stage.reduction]
    if [x.combiner for x in reductions] != ["add", "max", "add", "add"]:
        return None
    first, maximum, summed, second = reductions
    tail = None if second is stages[-1] else stages[-1]
    if second not in stages[-2:] or (tail and not can_be_tail(second, tail)):
        return None
    inliner, own = Inliner(stages), {stage.result for stage in stages}
    nest = Nest.of(second, tail)
    assert nest.reduction
    factors = map(inliner.inlined, factors_of(second.body, "add"))
    by_origin = {_reads(x, own): x for x in factors}
    if len(by_origin) < 2 or len(nest.reduction.axes) != 1 or second.result.dtype != F32:
        return None
    (key,), weights, values = nest.reduction.axes, by_origin[True], by_origin[False]
    value = inliner.inlined(nest.value)
    loads = {load for x in (weights, value) for load in x.loads if load.tensor in own}
    by_tensor = {load.tensor: load for load in loads}
    if len(loads) != 3 or by_tensor.keys() != {x.result for x in reductions[:3]}:
        return None
    product, largest, total = (by_tensor[x.result] for x in reductions[:3])

    def term(stage: Compute, load: Load) -> Scalar | None:
        found = inliner.reduction(stage, load)
        is_along_keys = [x.extent for x in found.axes] == [key.extent] and key not in load.leaves
        return substitute(found.term, found.axes, [key]) if is_along_keys else None

    score, power = term(maximum, largest), term(summed, total)
    if score is None or power is None or not {product.tensor} >= _read(score, own):
        return None
    if power not in (apply("exp", score - largest), exp_of_nonpositive(score - largest)):
        return None
    # The online softmax has no normalised weight to round, and is only the more accurate for it.
    weights = weights.args[0] if is_op(weights, "round") else weights
    quotient = power / total  # as PyTorch exports it, a row of NaNs becomes one of zeros
    drops_nan = weights is select(apply("ne", quotient, quotient), 0.0, quotient)
    weights = quotient if drops_nan else weights
    inner = inliner.reduction(first, product)
    operands = {key in x.leaves: x for x in factors_of(inner.term, "add")}
    if weights not in (power, power / total) or len(operands) < 2 or product in value.loads:
        return None
    queries, keys = operands[False], operands[True]
    columns = tuple(x for x in nest.axes if x not in weights.leaves)
    rows = tuple(x for x in nest.axes if x not in {*columns, *values.leaves, *keys.leaves})
    if index.bounds(size_of(columns))[1] > _MAX_COLUMNS or _reads(inner.term, own):
        return None
    return Attention(
        Nest(nest.axes, nest.target, value, nest.reduction),
        tuple(x for x in nest.axes if x not in (*rows, *columns)),
        *(rows, columns, key, inner.axes, queries, keys, values, product, score, largest, total),
        weights is not power,
        drops_nan,
        _ends(stages, second, rows),
    )


def _read(x: Scalar, tensors: set[Tensor]) -> set[Tensor]:
    return tensors.intersection(load.tensor for load in x.loads)


def _reads(x: Scalar, tensors: set[Tensor]) -> bool:
    return bool(_read(x, tensors))


def _ends(stages: Sequence[Compute], second: Compute, rows: Sequence[Var]) -> tuple[Dim, ...]:
    shared = dict(zip((stage.result for stage in stages), shared_axes(stages)))
    axes = [second.axes[axis] for axis in shared[second.result]]
    if not rows or varying(axes[-1:]) != [*rows] or not (mask := find_mask(stages, shared)):
        return ()
    return tuple(
        Rewriter(zip((stage.axes[axis] for axis in shared[stage.result]), axes)).dim(end)
        for stage, end in mask.ends
    )


def choose_attention(choices: Choices, gpu: GPU, found: Attention) -> None:
    sizes = [(32, 64, 16), (32, 64, 8), (32, 32, 8), (16, 32, 8)]
    best = next(x for x in sizes if found.workgroup_bytes(*x) <= gpu.workgroup_bytes)
    tile = choices.take_each("tile", best, [(16, 32, 64), (32, 64, 128), (8, 16, 32)])
    if (needed := found.workgroup_bytes(*tile)) > gpu.workgroup_bytes:
        cause = f"it takes {needed} bytes of workgroup memory, of {gpu.workgroup_bytes}"
        raise choices.refusal("tile", cause)
    take_reads(choices, "queries", found.queries, found.rows, found.features, 8)
    take_reads(choices, "keys", found.keys, [found.key], found.features, 8)
    take_reads(choices, "values", found.values, found.columns, [found.key], 8)
    take_run(choices, "run", found.nest.target, found.columns, 4)
    if found.ends:
        choices.take_flag("skip_masked", True)
