"""Orders int8 weights so that `pmaddubsw` cannot saturate, even with two of its results added.

The instruction takes a step of four weights for each column, and adds each half's two products in
16 bits. Activations reach 255, so the weights that meet in one sum are safe if their positive ones
add up to 128 at most, and so do their negative ones. Each panel gets its own order of steps, in
which every two neighbours are safe together. A step that is unsafe alone is split into two halves.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from occ.errors import OccError
from occ.ir import index
from occ.ir.evaluate import values_over
from occ.ir.graph import Compute, Constant, Graph, Node, stages_of
from occ.ir.index import Var, loop_vars
from occ.ir.patterns import PAIRED_PRODUCT, contraction_of, is_empty, memory_order, varying
from occ.ir.rewrite import substitute
from occ.ir.scalar import Scalar, Tensor, as_index, cast
from occ.ir.semantics import I8, I16, I32, U16
from occ.ir.weights import Weight
from occ.passes.graph._rewrites import constants
from occ.schedule import tuning

GROUP = 4
_LIMIT = np.iinfo(I16).max // 255
_PARTNERS = 32  # pairs that are tried for an exchange, which keeps the search linear


def _burdens(steps: np.ndarray) -> np.ndarray:
    """For steps [..., column, 4]: each 16-bit sum's positive weights, and its negative ones."""
    wide = steps.astype(I16).reshape(*steps.shape[:-2], -1, 2)
    sides = np.maximum(wide, 0), np.maximum(-wide, 0)
    return np.concatenate([side[..., 0] + side[..., 1] for side in sides], -1)


def _are_safe(*burdens: np.ndarray) -> np.ndarray:
    return np.asarray(np.max(sum(burdens), -1) <= _LIMIT)


def _split(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lists with the other half of each unsafe step at their ends, and each step's origin."""
    (lists, count), is_unsafe = steps.shape[:2], ~_are_safe(_burdens(steps))
    length = count + is_unsafe.sum(1).max()
    longer = np.zeros((lists, length + length % 2, *steps.shape[2:]), I8)
    origins = np.zeros(longer.shape[:2], U16)
    longer[:, :count], origins[:, :count] = steps, np.arange(count)
    which, step = np.nonzero(is_unsafe)
    place = count + is_unsafe.cumsum(1)[which, step] - 1
    longer[which, place], origins[which, place] = steps[which, step] >> 1, step
    longer[which, step] -= longer[which, place]
    return longer, origins


def pair_up(steps: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Lists of steps [list, step, column, 4] as safe pairs, and the step that each came from.

    None if they would grow by too much.
    """
    most = int(steps.shape[1] * (1 + tuning.MAX_PAIRING_GROWTH) + 1) // 2
    steps, origins = _split(steps)
    lists, count = len(steps), steps.shape[1] // 2
    if count > most:
        return None
    spare = [(0, 0), (0, 2 * (most - count))]
    steps, origins = np.pad(steps, [*spare, (0, 0), (0, 0)]), np.pad(origins, spare)
    burdens, order = _burdens(steps), np.tile(np.arange(2 * most).reshape(most, 2), (lists, 1, 1))
    is_bad = ~_are_safe(burdens[:, ::2], burdens[:, 1::2])
    while len(which := np.flatnonzero(is_bad.any(1))):
        # Each list's first bad pair exchanges a step with a later pair, or with one of the last.
        bad, row = is_bad[which].argmax(1), which[:, None]
        others = (bad[:, None] + np.arange(1, min(_PARTNERS, count) + 1)) % count
        others[:, -2:] = np.arange(count - 2, count)[-others.shape[1] :] % count
        own, theirs = (burdens[row[..., None], order[row, x]] for x in (bad[:, None], others))
        fits = (
            np.stack(
                [
                    _are_safe(own[:, :, 0], theirs[:, :, k])
                    & (_are_safe(own[:, :, 1], theirs[:, :, 1 - k]) | is_bad[row, others])
                    for k in (0, 1)
                ],
                -1,
            )
            & (others != bad[:, None])[..., None]
        )
        choice = fits.reshape(len(which), -1).argmax(1)
        found = fits.any((1, 2))
        which, bad, other, side = (
            x[found] for x in (which, bad, others[np.arange(len(which)), choice // 2], choice % 2)
        )
        order[which, bad, 1], order[which, other, side] = (
            order[which, other, side],
            order[which, bad, 1],
        )
        is_bad[which, bad] = False
        is_bad[which, other] = ~_are_safe(*(burdens[which, order[which, other, k]] for k in (0, 1)))
        count += not found.all()  # a pair of zeros is a partner for any
        if count > most:
            return None
    at = np.arange(lists)[:, None, None], order[:, :count]
    return steps[at], origins[at]


@dataclass(frozen=True)
class Pairing:
    """A contraction's weights, as [panel, outer loops..., pair, step, column, 4]."""

    loops: tuple[Var, ...]
    weights: Weight
    origins: Weight  # where in the innermost loop each step starts

    @staticmethod
    def of(
        node: Compute, right: Scalar, weights: Mapping[Tensor, Weight], width: int
    ) -> "Pairing | None":
        """`right` is the node's right factor, as the int8 that the instruction will take."""
        if not (found := contraction_of(node)) or found.batch or is_empty(node):
            return None
        *outer, inner = loops = memory_order(varying(node.reduction_axes), found.left)
        if inner.extent % GROUP != 0 or not index.is_within(inner.extent, 2**16):
            return None
        if any(x.children or index.coefficient(x.offset, inner) != 1 for x in found.left.loads):
            return None
        if (array := values_over(right, [found.column, *loops], weights)) is None:
            return None
        array = np.pad(array, [(0, -len(array) % width)] + [(0, 0)] * len(loops))
        steps = np.moveaxis(
            array.reshape(-1, width, *array.shape[1:-1], array.shape[-1] // GROUP, GROUP), 1, -2
        )
        if not (pairs := pair_up(steps.reshape(-1, *steps.shape[-3:]))):
            return None
        name = weights[right.loads[0].tensor].name
        packed, origins = (x.reshape(*steps.shape[: 1 + len(outer)], *x.shape[1:]) for x in pairs)
        return Pairing(loops, Weight.of(name, packed), Weight.of(f"{name}_order", origins * GROUP))

    def nodes(self, node: Compute) -> list[Node]:
        """What stands for the product, whose left factor is by now a uint8."""
        found, both = contraction_of(node), (self.weights, self.origins)
        assert found
        packed, origins = stored = [
            Constant(Tensor(x.dtype, x.shape), x, sources=node.sources) for x in both
        ]
        *reduction, width, _ = packed.result.shape[1:]
        *outer, pair, step, member = loop_vars((*reduction, GROUP), node.result.rank)
        place = found.column // width, *outer, pair, step
        position = as_index(origins.result[place]) + member
        left = substitute(found.left, self.loops, [*outer, position])
        body = left * cast(packed.result[(*place, found.column % width, member)], I32)
        return [
            *stored,
            replace(node, body=body, reduction=(*reduction, GROUP), role=PAIRED_PRODUCT),
        ]


def check_pairs(graph: Graph) -> None:
    """For a dump, whose weights may have been changed since they were paired."""
    weights = constants(graph)
    for stage in (stage for node in graph.walk() for stage in stages_of(node)):
        if stage.role == PAIRED_PRODUCT and (found := contraction_of(stage)):
            weight = weights.get(found.right.loads[0].tensor)
            is_laid_out = weight and weight.shape[-3::2] == (2, GROUP)
            if not (
                weight and is_laid_out and _are_safe(_burdens(weight.load().view(I8)).sum(-2)).all()
            ):
                raise OccError(
                    f"the weights of '{(*stage.sources, 'a kernel')[0]}' could overflow 16 bits",
                    f'delete its occ.role = "{PAIRED_PRODUCT}" and its occ.schedule',
                )
