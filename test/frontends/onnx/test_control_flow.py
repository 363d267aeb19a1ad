"""If, Loop and Scan, and the sequences and optionals that pass through them."""

import numpy as np
import pytest
from support.onnx_draws import axis_of, normal, several
from support.onnx_models import (
    assert_close,
    check,
    floats,
    ints,
    refused,
    run,
    run_reference,
    text_model,
)

import occ


def agree(model, *trials):
    """One compilation in each pipeline serves every set of inputs."""
    names = [info.name for info in model.graph.input]
    feeds = [dict(zip(names, map(np.asarray, inputs))) for inputs in trials]
    expected = [run_reference(model, feed) for feed in feeds]
    for pipeline in ("plain", "default"):
        with occ.compile(model, pipeline=pipeline, threads=1) as compiled:
            for feed, outputs in zip(feeds, expected):
                assert_close(list(compiled.run(feed).values()), outputs, atol=1e-5, note=pipeline)


def test_branches_may_differ_in_shape():
    model = text_model("""g (bool c, float[n, 3] x) => (y) {
        a = If(c) <
            then_branch = t () => (float[?, ?] r) { r = Concat<axis = 0>(x, x) },
            else_branch = e () => (float[?, ?] r) { r = Transpose(x) }
        >
        y = Softmax(a)
    }""")
    agree(model, (True, floats(2, 3)), (False, floats(5, 3)), (True, floats(0, 3)))


def test_a_branch_that_cannot_work_fails_only_when_taken():
    model = text_model("""g (bool c, float[2] x, float[3] z) => (y) {
        y = If(c) <
            then_branch = t () => (float[?] r) { r = Neg(x) },
            else_branch = e () => (float[?] r) { r = Add(x, z) }
        >
    }""")
    with occ.compile(model) as compiled:
        assert_close([compiled(np.array(True), floats(2), floats(3))], [-floats(2)])
        with refused("dimensions of 2 and 3 do not broadcast"):
            compiled(np.array(False), floats(2), floats(3))


def test_a_squeeze_of_a_symbolic_dimension_takes_it_to_be_1():
    model = text_model("""g (float[m, n] x) => (y) <int64[1] one = {1}> {
        last = Shape<start = 1>(x)
        c = Equal(last, one)
        y = If(c) <
            then_branch = t () => (float[?] r) { r = Squeeze(x, one) },
            else_branch = e () => (float[?, ?] r) { r = Identity(x) }
        >
    }""")
    with occ.compile(model) as compiled:
        assert_close([compiled(floats(3, 1))], [floats(3, 1)[:, 0]])
        with refused("at these sizes its result has another rank"):
            compiled(floats(3, 2))
    assert_close([occ.compile(model, [floats(3, 2)])(floats(3, 2))], [floats(3, 2)])


@pytest.mark.parametrize("opset", [11, 21])
def test_a_loop_that_grows_swaps_and_stops_early(opset):
    text = """g (int64 most, float limit, float[n] x) => (all, a, b, sums) {
        go = Constant<value = bool {1}>()
        all, a, b, sums = Loop(most, go, x, x, x) <body = step (
            int64 i, bool on, float[?] seen, float[n] p, float[n] q
        ) => (bool more, float[?] longer, float[n] p2, float[n] q2, float total) {
            p2 = Identity(q)
            q2 = Add(p, q)
            longer = Concat<axis = 0>(seen, q2)
            total = ReduceL1<keepdims = 0>(longer)
            more = Less(total, limit)
        }>
    }"""
    trials = [(9, 30, 2), (3, 1e9, 5), (1, 0, 1)]
    agree(text_model(text, opset), *((n, np.float32(top), floats(k)) for n, top, k in trials))


def test_loops_nest_and_may_not_run():
    model = text_model("""g (int64 n, float[2, 2] x) => (y) {
        y = Loop(n, "", x) <body = outer (int64 i, bool on, float[2, 2] a)
                => (bool on2, float[2, 2] b) {
            on2 = Identity(on)
            b = Loop(i, "", a) <body = inner (int64 j, bool go, float[2, 2] c)
                    => (bool go2, float[2, 2] e) {
                go2 = Identity(go)
                d = MatMul(c, x)
                e = Tanh(d)
            }>
        }>
    }""")
    agree(model, *((n, floats(2, 2)) for n in (0, 1, 4)))


@pytest.mark.parametrize("opset", [11, 16, 25])
def test_scan_along_any_axis_in_either_direction(opset):
    rng = np.random.default_rng(opset)
    axes, backwards = [axis_of(rng, 3), axis_of(rng, 3)], several(rng, 2, 0, 1)
    a, b = (np.moveaxis(normal(rng, 4, 2, 3), 0, axis).copy() for axis in axes)
    text = f"""g (float[2, 3] s, float{list(a.shape)} a, float{list(b.shape)} b) => (last, all) {{
        last, all = Scan(s, a, b) <
            num_scan_inputs = 2, scan_input_axes = {axes}, scan_input_directions = {backwards},
            scan_output_axes = [{axis_of(rng, 3)}], scan_output_directions = [{rng.integers(2)}],
            body = step (float[2, 3] old, float[2, 3] p, float[2, 3] q)
                    => (float[2, 3] new, float[2, 3] shown) {{
                shown = Mul(old, p)
                new = Add(shown, q)
            }}
        >
    }}"""
    check(text_model(text, opset), {"s": normal(rng, 2, 3), "a": a, "b": b})


def test_scan_at_opset_8_has_a_batch():
    text = """g (int64[2] lengths, float[2, 3] s, float[2, 4, 3] x) => (last, all) {
        last, all = Scan(lengths, s, x) <num_scan_inputs = 1, body = step (
            float[3] old, float[3] p
        ) => (float[3] new, float[3] shown) {
            new = Add(old, p)
            shown = Neg(new)
        }>
    }"""
    agree(text_model(text, 8), (ints(4, 2), floats(2, 3), floats(2, 4, 3)))


def test_a_sequence_built_in_a_loop_and_edited_at_run_time():
    model = text_model("""g (int64 n, int64 k, float[m] x) => (joined, picked, count)
            <int64[1] zero = {0}> {
        first = SequenceConstruct(x)
        built = Loop(n, "", first) <body = step (int64 i, bool on, seq(float[?]) old)
                => (bool on2, seq(float[?]) new) {
            on2 = Identity(on)
            end = Unsqueeze(i, zero)
            part = Slice(x, zero, end)
            new = SequenceInsert(old, part)
        }>
        negated = Neg(x)
        longer = SequenceInsert(built, negated, k)
        shorter = SequenceErase(longer)
        picked = SequenceAt(shorter, k)
        count = SequenceLength(shorter)
        joined = ConcatFromSequence<axis = 0>(shorter)
    }""")
    agree(model, *((n, k, floats(m)) for n, k, m in [(0, 0, 2), (5, -2, 3), (40, 7, 50)]))
    with refused("position 9 is out of range for a sequence of 3"):
        run(model, {"n": np.array(2), "k": np.array(9), "x": floats(2)})


@pytest.mark.parametrize("seed", range(2))
def test_split_map_and_join(seed):
    rng = np.random.default_rng(seed)
    axis = axis_of(rng, 2)
    model = text_model(f"""g (float[m, n] x, int64 size) => (y, stacked) {{
        parts = SplitToSequence<axis = {axis}>(x, size)
        mapped = SequenceMap(parts) <body = f (float[?, ?] p) => (float[?, ?] q) {{
            q = Softmax<axis = {axis}>(p)
        }}>
        y = ConcatFromSequence<axis = {axis}>(mapped)
        lines = SplitToSequence<axis = {axis_of(rng, 2)}, keepdims = 0>(x)
        stacked = ConcatFromSequence<axis = {axis_of(rng, 2)}, new_axis = 1>(lines)
    }}""")
    agree(model, *((normal(rng, *several(rng, 2, 1, 9)), size) for size in (1, 2, 4)))


def test_an_optional_that_is_filled_on_one_path():
    model = text_model("""g (bool c, float[n] x) => (y) {
        maybe = If(c) <
            then_branch = t () => (optional(float[n]) r) { r = Optional(x) },
            else_branch = e () => (optional(float[n]) r) { r = Optional<type = float[n]>() }
        >
        has = OptionalHasElement(maybe)
        y = If(has) <
            then_branch = t () => (float[n] s) { s = OptionalGetElement(maybe) },
            else_branch = e () => (float[n] s) { s = Neg(x) }
        >
    }""")
    agree(model, (True, floats(3)), (False, floats(2)))


def nested(depth, wrap):
    body = "y0 = Neg(x)"
    for level in range(depth):
        body = wrap(level, body)
    return text_model(f"g (bool c, int64 n, float[2] x) => (y{depth}) {{ {body} }}")


def in_loop(k, body):
    return f"""y{k + 1}, all{k} = Loop(n, c, x) <body = b (int64 i{k}, bool c{k}, float[2] x{k})
        => (bool c{k}, float[2] y{k}, float[2] x{k}) {{ {body} }}>"""


def test_loops_nest_only_to_the_limit():
    feeds = {"c": np.array(True), "n": np.array(1), "x": floats(2)}
    assert_close(run(nested(8, in_loop), feeds), [-floats(2)])
    with refused("loops nest past the limit of 8"):
        run(nested(9, in_loop), feeds)


def test_a_loop_that_cannot_end_is_refused():
    model = text_model("""g (float[2] x) => (y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float[2] a) => (bool c, float[2] a) {}>
    }""")
    with refused("the loop never ends"):
        run(model, {"x": floats(2)})
