"""The random operators' distributions. Bounds are about five standard errors."""

import math

import numpy as np
from frontends.onnx.harness import ints, node_model, run, side_by_side, text_model

COUNT = 100_000
LIKE = np.zeros((100, COUNT // 100), np.float32)


def assert_follows(sample, distribution):
    """Kolmogorov and Smirnov's test."""
    reached = distribution(np.sort(sample, None).astype(np.float64))
    assert np.abs(reached - np.arange(sample.size) / sample.size).max() < 2.7 / sample.size**0.5


def assert_unrelated(a, b):
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 5 / a.size**0.5


def test_distributions():
    chances = np.float32([0, 0.2, 0.9, 1])
    logits = np.float32([[-np.inf, 100, 100 + math.log(3), -np.inf]])
    cases = [
        node_model("RandomUniform", shape=[COUNT], low=-1.0, high=3.0, dtype=11),
        node_model("RandomUniformLike", LIKE.astype(np.float16)),
        node_model("RandomNormalLike", LIKE, mean=2.0, scale=3.0),
        node_model("Bernoulli", np.tile(chances, (COUNT, 1)), dtype=9),
        node_model("Multinomial", logits, sample_size=COUNT),
    ]
    uniform, halves, normal, hits, draws = results = run(*side_by_side(cases))
    assert [x.dtype for x in results] == [np.float64, np.float16, np.float32, bool, np.int32]
    assert_follows(uniform, lambda x: (x + 1) / 4)
    assert_follows(halves, lambda x: x)
    assert halves.max() < 1
    assert_follows(normal, np.vectorize(lambda x: (1 + math.erf((x - 2) / 3 / 2**0.5)) / 2))
    assert_unrelated(uniform[1:], uniform[:-1])
    assert_unrelated(uniform, halves)
    np.testing.assert_allclose(hits.mean(0), chances, atol=0.007)
    assert set(draws.flat) == {1, 2}
    assert abs((draws == 2).mean() - 0.75) < 0.007


def test_the_seed_alone_decides_the_numbers():
    cases = [node_model("RandomUniformLike", LIKE, seed=seed) for seed in (1.0, 1.5, 1.0)]
    first, other, again = run(*side_by_side(cases))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first, run(*cases[0], pipeline="plain")[0])
    assert_unrelated(first, other)


def test_each_iteration_of_a_loop_draws_anew():
    model = text_model("""g (int64 n) => (all) {
        all = Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[1000] x) {
            on = Identity(go)
            x = RandomNormal<shape = [1000], seed = 1.0>()
        }>
    }""")
    (rows,) = run(model, {"n": ints(2).reshape(())})
    assert_unrelated(*rows)
