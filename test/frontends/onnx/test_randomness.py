"""The random operators' distributions and sequences. Bounds are about five standard errors."""

import itertools
import math
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support.onnx_models import ints, node_model, run, side_by_side, text_model
from support.tools import context_on

import occ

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


LOOP = """g (int64 n) => (all) {
    all = Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[1000] x) {
        on = Identity(go)
        x = RandomNormal<shape = [1000] SEED>()
    }>
}"""
TWO_TURNS = {"n": ints(2).reshape(())}
seeded_or_not = pytest.mark.parametrize("seed", ["", ", seed = 1.0"], ids=["unseeded", "seeded"])


@seeded_or_not
def test_each_run_and_each_iteration_draw_anew(seed):
    compiled = occ.compile(text_model(LOOP.replace("SEED", seed)))
    rows = [row for _ in range(2) for row in compiled.run(TWO_TURNS)["all"]]
    for pair in itertools.combinations(rows, 2):
        assert_unrelated(*pair)


@pytest.mark.parametrize("pipeline", ["default", "plain"])
def test_what_depends_on_no_input_is_still_drawn_in_each_run(pipeline):
    model = text_model("""g () => (few, difference, product, hits, classes) {
        few = RandomUniform<shape = [2], dtype = 11, seed = 1.0>()
        a = RandomNormal<shape = [32, 32]>()
        b = RandomNormal<shape = [32, 32]>()
        difference = Sub(a, b)
        squares = MatMul(a, a)
        product = Tanh(squares)
        size = Constant<value_ints = [1, 100]>()
        halves = ConstantOfShape<value = float[1] {0.5}>(size)
        hits = Bernoulli<seed = 2.0>(halves)
        classes = Multinomial<sample_size = 20>(halves)
    }""")
    compiled = occ.compile(model, pipeline=pipeline)
    runs = [compiled() for _ in range(3)]
    for results in zip(*runs):
        assert len({x.tobytes() for x in results}) == 3
    assert abs(runs[0][1].var() - 2) < 0.5


@pytest.fixture(scope="module")
def both_kinds():
    cases = [node_model("RandomNormalLike", LIKE, **seed) for seed in ({"seed": 3.0}, {})]
    return occ.compile(side_by_side(cases)[0])


def test_only_a_seed_repeats_the_sequence_in_a_new_context(both_kinds):
    def sequence(threads):
        context = context_on(both_kinds, threads)
        with pytest.raises(occ.OccError):
            context.run([LIKE[:threads], LIKE])
        return [context.run([LIKE, LIKE]) for _ in range(2)]

    first = sequence(1)
    for threads in 3, 7, 16:
        for (seeded, unseeded), (again, other) in zip(first, sequence(threads)):
            np.testing.assert_array_equal(seeded, again)
            assert_unrelated(unseeded, other)


def test_threads_that_share_a_seeded_model_share_its_sequence(both_kinds):
    with ThreadPoolExecutor(4) as pool:
        firsts = pool.map(lambda _: both_kinds(LIKE, LIKE)[0][0].tobytes(), range(16))
        assert len(set(firsts)) == 16


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_draws_its_own_unseeded_numbers(both_kinds):
    forking = multiprocessing.get_context("fork")
    results = forking.Queue()
    child = forking.Process(target=lambda: results.put(both_kinds(LIKE, LIKE)[1]))
    child.start()
    assert_unrelated(results.get(timeout=60), both_kinds(LIKE, LIKE)[1])
    child.join()


def test_a_run_repeated_for_an_unforeseen_shape_counts_once():
    model = text_model("""g (int64[N] x) => (noise, places) {
        noise = RandomUniform<shape = [4], seed = 1.0>()
        places = NonZero(x)
    }""")
    steady, changing = occ.compile(model), occ.compile(model)
    for x in ints(1, 1), ints(1, 0), ints(0, 0):
        np.testing.assert_array_equal(steady(ints(1, 1))[0], changing(x)[0])


@seeded_or_not
def test_dumps_resume_drawing(command, tmp_path, seed):
    def sequence(library):
        model = occ.load(library)
        return np.concatenate([model.run(TWO_TURNS)["all"] for _ in range(2)])

    onnx.save(text_model(LOOP.replace("SEED", seed)), "m.onnx")
    command("compile", "m.onnx", "-o", "m.so")
    expected, dumps = sequence("m.so"), sorted(tmp_path.glob("m.steps/step[12]*.mlir"))
    # Without its mark the loop has no form in the graph, and is compiled as it is written.
    unmarked = dumps[0].with_name("unmarked.mlir")
    unmarked.write_text(dumps[0].read_text().replace("occ.counter", "occ.other"))
    for dump in *dumps, unmarked:
        command("compile", dump, "-o", "again.so", "--no-dumps")
        rows = sequence("again.so")
        assert_unrelated(rows[0], rows[2])
        assert np.allclose(rows, expected, atol=1e-4) == bool(seed)
