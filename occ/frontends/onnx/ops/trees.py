"""The tree ensembles of the ai.onnx.ml domain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.frontends.onnx.scores import (
    DOMAIN,
    TRANSFORMS,
    best_labels,
    both_sides,
    class_labels,
    final_scores,
    rows_of,
    transformed,
)
from occ.ir.scalar import Tensor, cast, equal, less, select
from occ.ir.semantics import F32, F64, I64, identity
from occ.ops.builder import Builder, Value
from occ.ops.forests import Forest, Votes, forest_scores, keys_of

_MODES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")]
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, _MEMBER = range(len(_MODES))
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")


@dataclass(frozen=True)
class _Tests:
    """As a `Forest` numbers them. `children` are the true one and the false one."""

    roots: np.ndarray
    modes: np.ndarray
    features: np.ndarray
    splits: np.ndarray
    nan_is_true: np.ndarray
    children: np.ndarray
    leaf_count: int
    sets: Sequence[np.ndarray] = ()  # of each test of membership


def _numbers(node: Node, name: str, default: Sequence[float] | None = None) -> np.ndarray:
    if node.has(f"{name}_as_tensor"):
        node.ignore(name)
        return node.array(f"{name}_as_tensor").ravel()
    return np.array(node.reals(name, default), F32)


def _columns(node: Node, prefix: str, names: str, length: int) -> list[np.ndarray]:
    columns = [np.array(node.integers(f"{prefix}_{name}"), I64) for name in names.split()]
    if any(len(column) != length for column in columns):
        raise OccError(f"its lists of {prefix} differ in length")
    return columns


def _nan_is_true(node: Node, count: int) -> np.ndarray:
    if not node.has("nodes_missing_value_tracks_true"):
        return np.zeros(count, bool)
    return _columns(node, "nodes", "missing_value_tracks_true", count)[0] != 0


@operator("TreeEnsemble", domain=DOMAIN)
def tree_ensemble(node: Node, x: Tensor) -> Tensor:
    node.ignore("nodes_hitrates")
    modes, splits = (node.array(name).ravel() for name in ("nodes_modes", "nodes_splits"))
    names = "featureids truenodeids falsenodeids trueleafs falseleafs"
    features, *links = _columns(node, "nodes", names, len(splits))
    weights, roots = node.array("leaf_weights").ravel(), np.array(node.integers("tree_roots"), I64)
    (targets,) = _columns(node, "leaf", "targetids", len(weights))
    numbers, is_leaf = np.column_stack(links[:2]), np.column_stack(links[2:]) != 0
    for what, used, count in (
        ("leaf", numbers[is_leaf], len(weights)),
        ("node", np.append(numbers[~is_leaf], roots), len(splits)),
    ):
        for number in used[(used < 0) | (used >= count)]:
            raise OccError(f"it has no {what} {number}")
    members = node.array("membership_values") if node.has("membership_values") else np.zeros(0)
    sets = [x[:-1] for x in np.split(members.ravel(), np.flatnonzero(np.isnan(members)) + 1)[:-1]]
    if len(sets) != np.count_nonzero(modes == _MEMBER) or len(modes) != len(splits):
        raise OccError("it must have a mode for each node, and a set for each membership test")
    children, nan_is_true = np.where(is_leaf, -1 - numbers, numbers), _nan_is_true(node, len(modes))
    tests = _Tests(roots, modes, features, splits, nan_is_true, children, len(weights), sets)
    width = node.integer("n_targets", int(targets.max(initial=0)) + 1)
    function, kind = node.integer("aggregate_function"), node.integer("post_transform")
    if function not in range(len(_AGGREGATES)) or kind not in range(len(TRANSFORMS)):
        raise OccError(f"it cannot aggregate by {function} and transform by {kind}")
    votes = Votes(np.arange(len(weights)), targets, weights, width)
    scores = _scores(node.build, x, tests, votes, _AGGREGATES[function])
    return transformed(node.build, scores, TRANSFORMS[kind])


@operator("TreeEnsembleRegressor", domain=DOMAIN)
def regressor(node: Node, x: Tensor) -> Value:
    tests, votes = _listed_trees(node, "target", node.integer("n_targets"))
    scores = _scores(node.build, x, tests, votes, node.choice("aggregate_function", *_AGGREGATES))
    return final_scores(node, _with_base(node.build, scores, _numbers(node, "base_values", ())))


@operator("TreeEnsembleClassifier", domain=DOMAIN)
def classifier(node: Node, x: Tensor) -> tuple[Value, Value]:
    build, labels, base = node.build, class_labels(node), _numbers(node, "base_values", ())
    tests, votes = _listed_trees(node, "class", len(labels))
    # With two classes, exporters give only the second's score, and under either's number.
    is_one_sided = len(labels) == 2 and len(np.unique(votes.targets)) == 1
    if is_one_sided:
        base = base[votes.targets[:1]] if len(base) == 2 else base
        votes = replace(votes, targets=np.zeros_like(votes.targets), width=1)
    scores = _with_base(build, _scores(build, x, tests, votes, "SUM"), base)
    scores = build.converted(scores, F32)  # so that a tie is one despite the weights' rounding
    if is_one_sided:
        is_share = node.text("post_transform") in ("NONE", "PROBIT") and (votes.weights >= 0).all()
        scores = both_sides(build, scores, float(is_share))
    return best_labels(build, scores, labels), final_scores(node, scores)


def _with_base(build: Builder, scores: Tensor, base: np.ndarray) -> Tensor:
    if len(base) not in (0, scores.shape[1]):
        raise OccError(f"it has {len(base)} base values for {scores.shape[1]} targets")
    return (
        build.map(lambda a, b: a + b, scores, build.constant(base.astype(F64)))
        if len(base)
        else scores
    )


def _listed_trees(node: Node, prefix: str, width: int) -> tuple[_Tests, Votes]:
    """From one list of branches and leaves, in which each has its tree's number and its own."""
    node.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    names = node.attribute("nodes_modes")
    known = {name.encode(): k for k, name in enumerate(_MODES[:_MEMBER])} | {b"LEAF": -1}
    for name in set(names) - known.keys():
        raise OccError(f"a node cannot have mode {name.decode(errors='replace')!r}")
    modes, splits = np.array([known[name] for name in names]), _numbers(node, "nodes_values")
    fields = "treeids nodeids featureids truenodeids falsenodeids"
    trees, ids, features, *links = _columns(node, "nodes", fields, len(splits))
    if len(modes) != len(splits):
        raise OccError("its lists of nodes differ in length")
    is_branch, keys = modes >= 0, trees << 32 | ids
    order = np.argsort(keys)
    numbers = np.where(is_branch, np.cumsum(is_branch) - 1, -np.cumsum(~is_branch, dtype=I64))

    def find(own_trees: np.ndarray, own_ids: np.ndarray) -> np.ndarray:
        found = order[
            np.searchsorted(keys[order], own_trees << 32 | own_ids).clip(max=len(ids) - 1)
        ]
        for k in np.flatnonzero((trees[found] != own_trees) | (ids[found] != own_ids)):
            raise OccError(f"tree {own_trees[k]} has no node {own_ids[k]}")
        return numbers[found]

    children = np.column_stack([find(trees[is_branch], x[is_branch]) for x in links])
    roots = numbers[np.sort(np.unique(trees, return_index=True)[1])]
    own = (x[is_branch] for x in (modes, features, splits, _nan_is_true(node, len(modes))))
    tests = _Tests(roots, *own, children, np.count_nonzero(~is_branch))  # type: ignore[call-arg, arg-type]
    weights = _numbers(node, f"{prefix}_weights")
    *places, targets = _columns(node, prefix, "treeids nodeids ids", len(weights))
    is_leaf = (voters := find(*places)) < 0
    return tests, Votes(-1 - voters[is_leaf], targets[is_leaf], weights[is_leaf], width)


def _scores(build: Builder, x: Tensor, tests: _Tests, votes: Votes, function: str) -> Tensor:
    """A target that no leaf votes for scores 0."""
    if not len(tests.roots) or ((votes.targets < 0) | (votes.targets >= votes.width)).any():
        raise OccError(f"it must have a tree, and each weight one target below {votes.width}")
    if tests.features.min(initial=0) < 0 or not np.isin(tests.modes, range(len(_MODES))).all():
        raise OccError("a node has a negative feature or an unknown mode")
    x, most = rows_of(build, x), int(tests.features.max(initial=0))
    message = "it reads feature {}, but its input has only {}"
    build.check(less(most, x.shape[1]), message, most, x.shape[1])
    combiner = {"MIN": "min", "MAX": "max"}.get(function, "add")
    totals = forest_scores(build, x, _as_thresholds(tests, x.dtype), votes, combiner)
    count, nothing = len(tests.roots) if function == "AVERAGE" else 1, identity(combiner, F64)
    return build.map(lambda x: select(equal(x, nothing), 0, x / cast(count, F64)), totals)


def _key_range(splits: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The last key below each split, and the last that is not above it."""
    with np.errstate(over="ignore"):
        nearest = splits.astype(dtype)
    keys = keys_of(nearest)
    return keys - (nearest >= splits), keys - (nearest > splits)


def _as_thresholds(tests: _Tests, dtype: np.dtype) -> Forest:
    """A test of equality or membership becomes a binary search."""
    below, upto = _key_range(tests.splits, dtype)
    is_reversed = np.isin(tests.modes, (_GTE, _GT))
    thresholds = np.where(np.isin(tests.modes, (_LT, _GTE)), below, upto)
    limits, is_never = np.iinfo(below.dtype), np.isnan(tests.splits)
    thresholds[is_never] = np.where(is_reversed, limits.max - 1, limits.min)[is_never]
    nan_is_low = tests.nan_is_true != is_reversed
    children = np.where(is_reversed[:, None], tests.children[:, ::-1], tests.children)
    sets, more = iter(tests.sets), list[tuple[int, int, int, int]]()

    def search(feature: int, ends: Sequence[int], nodes: Sequence[int]) -> int:
        """Keys up to the first end lead to the first node, and those past the last to the last."""
        if not ends:
            return nodes[0]
        half = len(ends) // 2
        low = search(feature, ends[:half], nodes[: half + 1])
        more.append(
            (feature, ends[half], low, search(feature, ends[half + 1 :], nodes[half + 1 :]))
        )
        return len(children) + len(more) - 1

    for k in np.flatnonzero(tests.modes >= _EQ):
        members = next(sets) if tests.modes[k] == _MEMBER else tests.splits[k : k + 1]
        ends = np.column_stack(_key_range(np.unique(members[~np.isnan(members)]), dtype)).ravel()
        inside, outside = tests.children[k, :: -1 if tests.modes[k] == _NEQ else 1]
        nodes = [outside, inside] * (len(ends) // 2) + [outside]
        if tests.nan_is_true[k] and tests.modes[k] != _NEQ:
            ends, nodes = np.append(ends, limits.max - 1), [*nodes, inside]
        search(tests.features[k], ends.tolist() or [0], nodes if ends.size else nodes * 2)
        _, thresholds[k], *children[k] = more.pop()
        nan_is_low[k] = False
    added = np.array(more, I64).reshape(-1, 4)
    return Forest(
        tests.roots,
        np.append(tests.features, added[:, 0]),
        np.pad(nan_is_low, (0, len(added))),
        np.append(thresholds, added[:, 1]).astype(below.dtype),
        np.concatenate([children, added[:, 2:]]),
        tests.leaf_count,
    )
