"""The numeric operators of the ai.onnx.ml domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np

from occ.errors import OccError
from occ.frontends.onnx.node import Node
from occ.frontends.onnx.registry import operator
from occ.ir.index import Dim, Shape
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select, when
from occ.ir.semantics import BOOL, F64, I64, identity
from occ.ops.activations import sigmoid
from occ.ops.arithmetic import as_float
from occ.ops.builder import Builder
from occ.ops.checks import check_range, require_rank, require_shape
from occ.ops.indexing import take
from occ.ops.reductions import softmax_along

_DOMAIN = "ai.onnx.ml"

# How a feature can compare with a split, and the outcomes that take each mode's true branch.
_BELOW, _EQUAL, _ABOVE, _MISSING = 1, 2, 4, 8
_OUTCOMES = (_BELOW | _EQUAL, _BELOW, _EQUAL | _ABOVE, _ABOVE, _EQUAL, _BELOW | _ABOVE, _EQUAL)
_MEMBER = 6


@operator("ArrayFeatureExtractor", domain=_DOMAIN)
def array_feature_extractor(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    build = node.build
    require_rank(x, 1)
    build.check(less(0, x.shape[-1]), "its input has no features")
    check_range(build, indices, x.shape[-1], "index {} is out of range for {} features")
    rows = build.reshape(x, (1, x.size)) if x.rank == 1 else x
    return take(build, rows, build.reshape(indices, (indices.size,)), rows.rank - 1)


@operator("Binarizer", domain=_DOMAIN)
def binarizer(node: Node, x: Tensor) -> Tensor:
    threshold = node.real("threshold")
    return node.build.map(lambda x: as_float(x) > threshold, x)


@dataclass
class _Branch:
    """`children` are the false and the true one. Leaf k is numbered -1 - k."""

    feature: int
    outcomes: int
    split: float
    children: tuple[int, int]


@operator("TreeEnsemble", domain=_DOMAIN)
def tree_ensemble(node: Node, x: Tensor) -> Tensor:
    build = node.build
    node.ignore("nodes_hitrates")
    require_shape(build, x, [None, None], "the input")
    targets, weights = np.array(node.integers("leaf_targetids"), I64), node.array("leaf_weights")
    width = node.integer("n_targets", int(targets.max(initial=0)) + 1)
    if targets.shape != weights.shape or not all((targets >= 0) & (targets < width)):
        raise OccError(f"each leaf must have one weight, and one target below {width}")
    branches, roots = _branches(node, targets.size)
    most = max(branch.feature for branch in branches)
    message = "it reads feature {}, but its input has only {}"
    build.check(less(most, x.shape[1]), message, most, x.shape[1])
    leaves = _descend(build, x, branches, roots)
    scores = _aggregate(node, leaves, build.constant(targets), build.constant(weights), width)
    return _post_transform(node, scores)


def _branches(node: Node, leaf_count: int) -> tuple[list[_Branch], Sequence[int]]:
    """Also the roots. A test of membership becomes a chain of tests of equality."""
    modes, roots = node.array("nodes_modes").ravel().tolist(), node.integers("tree_roots")
    names = ("featureids", "falsenodeids", "falseleafs", "truenodeids", "trueleafs")
    columns = [node.integers(f"nodes_{name}") for name in names]
    columns += [node.integers("nodes_missing_value_tracks_true", [0] * len(modes))]
    columns += [node.array("nodes_splits").ravel().tolist()]
    if any(len(column) != len(modes) for column in columns):
        raise OccError("its lists of nodes differ in length")

    def child(number: int, is_leaf: int) -> int:
        if not 0 <= number < (leaf_count if is_leaf else len(modes)):
            raise OccError(f"it has no {'leaf' if is_leaf else 'node'} {number}")
        return -1 - number if is_leaf else number

    branches = []
    for mode, feature, no, no_leaf, yes, yes_leaf, missing, split in zip(modes, *columns):
        if mode not in range(len(_OUTCOMES)) or feature < 0:
            raise OccError(f"a node cannot have mode {mode} and feature {feature}")
        outcomes = _OUTCOMES[mode] | (_MISSING if missing else 0)
        children = child(no, no_leaf), child(yes, yes_leaf)
        branches.append(_Branch(feature, outcomes, split, children))
    members = node.array("membership_values") if node.has("membership_values") else np.zeros(0)
    tests = [branch for branch, mode in zip(branches, modes) if mode == _MEMBER]
    sets = np.split(members.ravel(), np.flatnonzero(np.isnan(members)) + 1)[:-1]
    if len(sets) != len(tests) or not roots:
        raise OccError("it must have a tree, and a set that ends in NaN for each membership test")
    for branch, values in zip(tests, sets):
        branch.split = values[0]
        for value in values[1:-1]:
            branches.append(_Branch(branch.feature, _EQUAL, value, branch.children))
            branch.children = len(branches) - 1, branch.children[1]
    try:
        TopologicalSorter({k: branch.children for k, branch in enumerate(branches)}).prepare()
    except CycleError:
        raise OccError("its trees have a cycle") from None
    return branches, [child(root, False) for root in roots]


def _descend(build: Builder, x: Tensor, branches: list[_Branch], roots: Sequence[int]) -> Tensor:
    """The leaf that each row reaches in each tree. All go down a level together."""
    features, outcomes, splits, children = (
        build.constant(np.array([getattr(branch, name) for branch in branches], dtype), name)
        for name, dtype in (("feature", I64), ("outcomes", I64), ("split", F64), ("children", I64))
    )
    starts, shape = build.constant(np.array(roots, I64)), (x.shape[0], len(roots))

    def level(_: Dim, carried: Sequence[Tensor]) -> list[Tensor]:
        def element(i: Shape) -> Scalar:
            at = carried[0][i]
            value, split = cast(x[i[0], features[at]], F64), splits[at]
            ordered = select(value < split, _BELOW, select(equal(value, split), _EQUAL, _ABOVE))
            outcome = select(equal(value, value), ordered, _MISSING)
            return when(at >= 0, children[at, cast(outcomes[at] & outcome, BOOL)], at)

        lower = build.compute(shape, element)
        return [lower, build.reduce((), shape, "or", lambda _, k: lower[k] >= 0)]

    initial = [build.compute(shape, lambda i: starts[i[1]]), build.full((), True, BOOL)]
    ends, _ = build.loop(initial, lambda _, carried: carried[1][()], level)
    return build.map(lambda at: -1 - at, ends)


def _aggregate(node: Node, leaves: Tensor, targets: Tensor, weights: Tensor, width: int) -> Tensor:
    """A target that no leaf contributes to scores 0."""
    build, function = node.build, node.integer("aggregate_function")
    if function not in range(4):
        raise OccError(f"attribute 'aggregate_function' is {function}, not 0 to 3")
    combiner = ("add", "add", "min", "max")[function]
    start, divisor = identity(combiner, F64), leaves.shape[1] if function == 0 else 1

    def step(y: Tensor, i: Shape) -> tuple:
        target = y[i[0], targets[leaves[i]]]
        return target, apply(combiner, target, cast(weights[leaves[i]], F64))

    blank = build.full(build.shape((leaves.shape[0], width)), start, F64)
    totals = build.update(blank, leaves.shape, step)
    return build.map(lambda x: select(equal(x, start), 0, x / divisor), totals)


def _post_transform(node: Node, scores: Tensor) -> Tensor:
    build, kind = node.build, node.integer("post_transform")
    if kind not in range(4):
        raise OccError(f"post_transform {kind} is not supported")
    if kind == 3:  # a softmax over the scores that are not zero
        masked = build.map(lambda x: select(equal(x, 0), -np.inf, x), scores)
        shares = softmax_along(build, masked, [1])
        return build.map(lambda x, share: select(equal(x, 0), 0, share), scores, shares)
    if kind == 2:
        return build.map(sigmoid, scores)
    return softmax_along(build, scores, [1]) if kind == 1 else scores
