"""Decision trees, as a table that rows walk down with no branch.

A step of one tree waits for three loads in turn. So a group of trees goes down a level together,
and the CPU overlaps their steps. A leaf leads to itself, while the deeper trees go on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from occ.errors import OccError
from occ.ir.index import Dim, Shape, ceildiv, is_nonnegative, minimum
from occ.ir.scalar import Scalar, Tensor, cast, equal, less, select
from occ.ir.semantics import F64, I32, I64, identity
from occ.ops.builder import Builder
from occ.ops.sorting import sort_key

_GROUP = 16  # trees
_MAX_POSITIONS = 1 << 17  # of all trees in the rows that are taken at a time, to stay in the cache
_MIN_ROWS = 16
_MAX_SCORES = 1 << 28
_COLUMN, _THRESHOLD, _BELOW = range(3)  # a record's fields. The child above follows the one below.


@dataclass(frozen=True)
class Forest:
    """Branch k is numbered k, and leaf k is numbered -1 - k.

    A row goes to a branch's second child if the key of its feature is above the threshold. A NaN's
    key is the lowest integer where `nan_is_low`, and otherwise the highest.
    """

    roots: np.ndarray
    features: np.ndarray
    nan_is_low: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray  # a pair for each branch
    leaf_count: int


@dataclass(frozen=True)
class Votes:
    """Each adds a weight to one of `width` targets, for the rows that reach its leaf."""

    leaves: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    width: int


def keys_of(numbers: np.ndarray) -> np.ndarray:
    """As `sort_key`, of floats that are not NaN."""
    bits = np.abs(numbers).view(f"i{numbers.itemsize}")
    return np.where(numbers < 0, -bits, bits)


def forest_scores(build: Builder, x: Tensor, forest: Forest, votes: Votes, combiner: str) -> Tensor:
    """Each row's votes for each target, combined in float64. `x` has the floats of the keys."""
    depths, owners = _measured(forest)
    targets = _only_targets(len(forest.roots), owners[votes.leaves], votes)
    weights = _weights(forest.leaf_count, votes, combiner, is_dense=targets is None)
    trees = _in_groups(depths, targets, votes.width)
    # A last leaf, with no vote, fills the gaps. Leaves come first, and so keep their numbers.
    first_branch = forest.leaf_count + 1
    columns, used = np.unique(2 * forest.features + forest.nan_is_low, return_inverse=True)

    def numbered(nodes: np.ndarray) -> np.ndarray:
        return np.where(nodes < 0, -1 - nodes, nodes + first_branch)

    table = np.zeros((first_branch + len(used), 4), forest.thresholds.dtype)
    table[:first_branch, _BELOW:] = np.arange(first_branch)[:, None]
    table[first_branch:] = np.column_stack([used, forest.thresholds, numbered(forest.children)])
    limits = np.iinfo(table.dtype)
    records, scores = build.constant(table, "branches"), build.constant(weights, "leaves")
    features = build.constant(np.append(columns // 2, 0).astype(I32), "features")
    nans = np.append(np.where(columns % 2, limits.min, limits.max), 0).astype(table.dtype)
    nan_keys = build.constant(nans, "missing")
    starts = np.append(numbered(forest.roots), forest.leaf_count)[trees].astype(I32)
    levels = np.append(depths, 0)[trees].max(-1)
    roots, ends = build.constant(starts, "roots"), build.constant(levels, "depths")
    sets, groups, _ = trees.shape

    def score(first: Dim, rows: Dim) -> Tensor:
        def key(i: Shape) -> Scalar:
            value = x[first + i[0], features[i[1]]]
            return select(equal(value, value), sort_key(value), nan_keys[i[1]])

        def step(at: Tensor, i: Shape) -> tuple:
            each, group, level, row, tree = i
            here = at[each, group, row, tree]
            is_above = keys[row, records[here, _COLUMN]] > records[here, _THRESHOLD]
            child = records[here, cast(is_above, I64) + _BELOW]
            return here, cast(child, I32), less(level, ends[each, group])

        def vote(i: Shape, k: Shape) -> Scalar:
            each, column = (0, i[1]) if targets is None else (i[1], 0)
            return cast(scores[leaves[each, k[0], i[0], k[1]], column], F64)

        keys = build.compute((rows, max(len(columns), 1)), key)
        tops = build.compute((sets, groups, rows, _GROUP), lambda i: roots[i[0], i[1], i[3]])
        leaves = build.update(tops, (sets, groups, int(levels.max()), rows, _GROUP), step)
        return build.reduce((rows, votes.width), (groups, _GROUP), combiner, vote)

    rows, most = x.shape[0], max(_MAX_POSITIONS // trees.size, _MIN_ROWS)
    if is_nonnegative(most - rows):
        return score(0, rows)

    def score_more(done: Dim, carried: Sequence[Tensor]) -> list[Tensor]:
        part = score(done * most, build.size(minimum(most, rows - done * most), "a count of rows"))
        return [
            build.update(
                carried[0], part.shape, lambda y, i: (y[done * most + i[0], i[1]], part[i])
            )
        ]

    blank = build.full(build.shape((rows, votes.width)), 0, F64)
    return build.loop([blank], lambda done, _: less(done, ceildiv(rows, most)), score_more)[0]


def _measured(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """The depth of each tree, and the tree of each leaf: -1 for none, and -2 for several."""
    count = len(forest.roots)
    depths, owners = np.zeros(count, I32), np.full(forest.leaf_count, -1)
    nodes, trees = forest.roots, np.arange(count)
    _check_acyclic(forest.children)
    while nodes.size:
        leaves, reaching = -1 - nodes[nodes < 0], trees[nodes < 0]
        before, owners[leaves] = owners[leaves], reaching
        owners[leaves[(owners[leaves] != reaching) | ((before != -1) & (before != reaching))]] = -2
        nodes, trees = nodes[nodes >= 0], trees[nodes >= 0]
        depths[trees] += 1
        nodes, trees = np.divmod(np.unique(forest.children[nodes] * count + trees[:, None]), count)
    return depths, owners


def _check_acyclic(children: np.ndarray) -> None:
    parents = np.bincount(children[children >= 0], minlength=len(children))
    free = np.flatnonzero(parents == 0)
    while free.size:
        below, counts = np.unique(children[free][children[free] >= 0], return_counts=True)
        parents[below] -= counts
        free = below[parents[below] == 0]
    if parents.any():
        raise OccError("its trees have a cycle")


def _only_targets(count: int, voters: np.ndarray, votes: Votes) -> np.ndarray | None:
    """Each tree's target, if each has only one, as in boosting, and they share them out evenly."""
    targets, is_reached = np.zeros(count, I64), voters >= 0
    targets[voters[is_reached]] = votes.targets[is_reached]
    if (voters == -2).any() or (targets[voters[is_reached]] != votes.targets[is_reached]).any():
        return None
    return targets if np.bincount(targets).max() * votes.width <= 2 * count else None


def _weights(count: int, votes: Votes, combiner: str, is_dense: bool) -> np.ndarray:
    width = votes.width if is_dense else 1
    if count * width > _MAX_SCORES:
        raise OccError(f"its leaves times its targets are past the limit of {_MAX_SCORES:,}")
    weights = np.full((count + 1, width), identity(combiner, F64), votes.weights.dtype)
    combine = {"add": np.add, "min": np.minimum, "max": np.maximum}[combiner]
    combine.at(weights, (votes.leaves, votes.targets * is_dense), votes.weights)
    return weights


def _in_groups(depths: np.ndarray, targets: np.ndarray | None, width: int) -> np.ndarray:
    """The trees of each target, or else all of them, in groups of like depth. A gap is -1."""
    order = np.argsort(-depths, kind="stable")
    sets = [order] if targets is None else [order[targets[order] == k] for k in range(width)]
    size = -(-max(map(len, sets)) // _GROUP) * _GROUP
    padded = [np.pad(trees, (0, size - len(trees)), constant_values=-1) for trees in sets]
    return np.reshape(padded, (len(sets), -1, _GROUP))
