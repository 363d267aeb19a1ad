"""N-gram counts, and the operators of the ai.onnx.ml domain."""

import numpy as np
import pytest
from onnx.numpy_helper import from_array
from support.onnx_draws import Cases, tied
from support.onnx_models import assert_close, node_model, refused, run, run_reference


def ml_model(op_type, *inputs, **attributes):
    model, feeds = node_model(op_type, *inputs, domain="ai.onnx.ml", **attributes)
    model.opset_import[-1].version = 5
    return model, feeds


def test_n_gram_counts():
    rng, cases = np.random.default_rng(0), Cases(9, "onnxruntime")
    grams = [np.unique(rng.integers(-2, 2, (6, length)), axis=0) for length in (1, 2, 3)]
    count = sum(map(len, grams))
    for mode, shape, shortest in (("TF", (3, 30), 1), ("IDF", (9,), 2), ("TFIDF", (2, 12), 1)):
        cases.add(
            "TfIdfVectorizer",
            tied(rng, shape, np.int32),
            mode=mode,
            min_gram_length=shortest,
            max_gram_length=3 if mode == "TF" else 2,
            max_skip_count=2,
            pool_int64s=np.concatenate([table.ravel() for table in grams]),
            ngram_counts=np.cumsum([0, grams[0].size, grams[1].size]),
            ngram_indexes=rng.permutation(count) if mode == "TF" else range(count),
            weights=rng.random(count),
        )
    cases.check(symbolic=False)


def test_label_encoder_matches_nan_and_takes_the_last_of_equal_keys():
    x, keys = np.float32([2, np.nan, -0.0, 7, -9]), [np.nan, 2.0, 0.0, 2.0, 5.0]
    model = ml_model("LabelEncoder", x, keys_floats=keys, values_int64s=range(5), default_int64=9)
    assert_close(run(*model), [np.int64([3, 0, 2, 9, 9])])


def forest(rng, **changes):
    """Three full trees of three levels, whose nodes take each mode in turn."""
    trees, places = np.divmod(np.arange(21), 7)
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, 7, 14],
        "nodes_modes": from_array(np.uint8((places + trees) % 7)),
        "nodes_featureids": rng.integers(3, size=21),
        "nodes_splits": from_array(tied(rng, 21) // 2),
        "nodes_missing_value_tracks_true": np.where((places + trees) % 7 == 5, 1, trees % 2),
        "membership_values": from_array(np.float32([1, 2, -3, np.nan, -1, np.nan, 3, 1, np.nan])),
        "leaf_targetids": rng.integers(2, size=24),
        "leaf_weights": from_array(rng.random(24, np.float32)),
    }
    for side, name in enumerate(("true", "false"), 1):
        below = 2 * places + side
        attributes[f"nodes_{name}leafs"] = np.int64(below >= 7)
        attributes[f"nodes_{name}nodeids"] = np.where(below >= 7, 8 * trees - 7, 7 * trees) + below
    return ml_model("TreeEnsemble", tied(rng, (200, 3), nans=0.1), **attributes | changes)


@pytest.mark.parametrize(("aggregate", "transform"), [(0, 1), (1, 2), (2, 0), (3, 0)])
def test_tree_ensemble(aggregate, transform):
    """ONNX Runtime swaps the numbers of softmax and the logistic, so it only gives the scores."""
    (scores,) = run_reference(*forest(np.random.default_rng(1), aggregate_function=aggregate))
    powers = np.exp(scores)
    expected = [scores, powers / powers.sum(1, keepdims=True), powers / (1 + powers)][transform]
    model = forest(np.random.default_rng(1), aggregate_function=aggregate, post_transform=transform)
    assert_close(run(*model), [expected])


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("its trees have a cycle", {"nodes_truenodeids": [0] * 21}),
        ("it has no node 21", {"tree_roots": [21]}),
        ("it reads feature 3", {"nodes_featureids": [3] * 21}),
        ("one target below 1", {"n_targets": 1}),
    ],
)
def test_malformed_trees(message, changes):
    with refused(message):
        run(*forest(np.random.default_rng(1), **changes))
