"""State that `--state` makes of an ONNX model's inputs and outputs."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import onnx
import pytest
from support.onnx_models import assert_close, refused, text_model
from support.tools import tool

import occ

ATTENTION = """
step (float[B,2,T,16] q, float[B,2,T,16] k, float[B,2,T,16] v, int64[1] pick,
      float[B,2,P,16] past_k, float[B,2,P,16] past_v)
  => (float[] y, float[] picked, float[] present_k, float[] present_v) {
    present_k = Concat<axis=2>(past_k, k)
    present_v = Concat<axis=2>(past_v, v)
    turned = Transpose<perm=[0,1,3,2]>(present_k)
    scores = MatMul(q, turned)
    weights = Softmax(scores)
    y = MatMul(weights, present_v)
    picked = Gather<axis=2>(y, pick)
}"""
TABLE = """
step (int64[1,1] row, float[1,8] x, int64[1] pick, float[4,8] table) => (float[] y, float[] next) {
    next = ScatterND(table, row, x)
    y = Gather(next, pick)
}"""
RECURRENT = """
step (float[B,3] x, float[B,3] h) => (float[] y, float[] h_next) {
    h_next = Add(h, x)
    y = Neg(h)
}"""
RULE = "present_*=past_*"


@cache
def attention(pipeline="default", **options):
    return occ.compile(text_model(ATTENTION), state=RULE, pipeline=pipeline, **options)


def tokens(count, batch=2, seed=0):
    return np.random.default_rng(seed).standard_normal((3, batch, 2, count, 16), np.float32) / 2


def feeds(x, start, end, pick=0):
    return {**dict(zip("qkv", x[..., start:end, :])), "pick": [pick]}


def attended(x, start, end):
    q, k, v = x[..., :end, :].astype(np.float64)
    weights = np.exp(q[..., start:, :] @ k.swapaxes(-1, -2))
    return np.float32(weights / weights.sum(-1, keepdims=True) @ v)


def check_steps(context, x, ends, start=0, atol=1e-5):
    for end in ends:
        np.testing.assert_allclose(
            context.run(feeds(x, start, end))["y"], attended(x, start, end), atol=atol
        )
        start = end


@pytest.mark.parametrize("pipeline", ["default", "plain"])
def test_a_cache_grows_rewinds_and_resets(pipeline):
    model, x = attention(pipeline), tokens(300)
    assert [spec.name for spec in model.signature.inputs] == ["q", "k", "v", "pick"]
    assert [spec.name for spec in model.signature.outputs] == ["y", "picked"]
    context = model.context()
    check_steps(context, x, [1, 63, 64, 65, 130, 299])
    context.run(feeds(np.full_like(x, np.nan), 0, 9))
    context.rewind(60)
    check_steps(context, x, [61, 200], start=60)
    context.rewind(0)
    check_steps(context, x, [5])
    with refused("dimension 'B' is 3 in this run, but 2 in state"):
        context.run(feeds(tokens(1, batch=3), 0, 1))
    context.reset()
    check_steps(context, tokens(9, batch=3), [4, 9])


def test_a_cache_beside_narrow_operands_is_float16():
    model = attention(precision="f16")
    assert [spec.dtype for spec in model.state[:2]] == [onnx.TensorProto.FLOAT16] * 2
    check_steps(model.context(), tokens(70), [3, 69, 70], atol=3e-3)


def test_a_value_too_large_for_a_float16_cache_is_an_error():
    context, x = attention(precision="f16").context(), tokens(9)
    check_steps(context, x, [3], atol=3e-3)
    large = x.copy()
    large[2, 1, 1, 5, 7] = -7e4
    with refused("too large for a cache in float16"):
        context.run(feeds(large, 3, 9))
    check_steps(context, x, [9], start=3, atol=3e-3)


def test_a_run_that_fails_after_appending_leaves_no_trace():
    context, x = attention().context(), tokens(200)
    check_steps(context, x, [10])
    with refused("index 999 is out of range"):
        context.run(feeds(x + 1, 10, 200, pick=999))
    check_steps(context, x, [12], start=10)


@pytest.mark.parametrize("length", [-1, 4, 2**70])
def test_only_what_is_there_can_be_rewound(length):
    context = attention().context()
    check_steps(context, tokens(3), [3])
    with refused(f"cannot rewind to a length of {length}"):
        context.rewind(length)


def test_contexts_on_two_threads_keep_apart():
    model = attention()

    def generate(seed):
        check_steps(model.context(), tokens(150, seed=seed), range(1, 150))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(generate, range(2)))


def test_the_model_points_to_a_context():
    with pytest.raises(occ.OccError, match=r"model\.context\(\)"):
        attention().run(feeds(tokens(1), 0, 1))


def test_a_scatter_that_fails_half_way_asks_for_a_reset():
    context = occ.compile(text_model(TABLE), state="next=table").context()

    def store(row, value, pick):
        return context.run(
            {"row": [[row]], "x": np.full((1, 8), value, np.float32), "pick": [pick]}
        )["y"]

    assert (store(1, 5, 0) == 0).all() and (store(2, 6, 1) == 5).all()
    with refused("out of range"):
        store(9, 7, 1)
    assert (store(0, 7, 2) == 6).all()
    for pick in 9, 0:
        with refused("the context must be reset"):
            store(3, 8, pick)
    context.reset()
    assert (store(0, 1, 2) == 0).all()


def test_replaced_state_starts_as_zeros_of_the_inputs_batch():
    context, x = (
        occ.compile(text_model(RECURRENT), state="h_next=h").context(),
        tokens(1)[0, :, 0, 0, :3],
    )
    for count in range(4):
        assert_close([context(x)], [-count * x])
    with refused("does not only grow"):
        context.rewind(0)


def assert_as_without_state(model, rule, pairs, first, steps):
    plain, context = occ.compile(model), occ.compile(model, state=rule).context()
    state = first
    for inputs in steps:
        want, got = plain.run(inputs | state), context.run(inputs)
        state = {name: want.pop(output) for output, name in pairs.items()}
        assert_close(list(got.values()), list(want.values()))


def test_a_history_in_float16_that_no_product_reads():
    model = text_model("""
    step (float16[2,T] x, float16[2,P] past) => (float16[] y, float16[] before, float16[] present) {
        present = Concat<axis=1>(past, x)
        y = Neg(present)
        before = Identity(past)
    }""")
    steps = [{"x": np.float16(tokens(count)[0, :, 0, :, 0])} for count in (3, 0, 1, 40)]
    first = {"past": np.zeros((2, 0), np.float16)}
    assert_as_without_state(model, "present=past", {"present": "past"}, first, steps)


def test_grouped_attention_over_a_padded_batch():
    """The second sequence is shorter, so its new keys overwrite its padding."""
    model = text_model("""
    step (float[2,T,128] x, int32[2] last, int32 total,
          float[2,1,P,D] past_k, float[2,1,P,D] past_v)
      => (float[] y, float[] present_k, float[] present_v) {
        y, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads=6, kv_num_heads=1>(
            x, "", "", past_k, past_v, last, total)
    }""")
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    rng = np.random.default_rng(0)
    steps = [
        {
            "x": rng.standard_normal((2, count, 128), np.float32),
            "last": [total - 1, total - 9],
            "total": total,
        }
        for count, total in ((70, 70), (1, 71), (1, 72))
    ]
    pairs = {"present_k": "past_k", "present_v": "past_v"}
    first = dict.fromkeys(pairs.values(), np.zeros((2, 1, 0, 16), np.float32))
    assert_as_without_state(model, RULE, pairs, first, steps)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("present_*", "must be OUTPUT=INPUT"),
        ("absent_*=past_*", "matches no output of 'y', 'picked'"),
        ("present_*=old_*", "pairs output 'present_k' with 'old_k', which is no input"),
        ("y=pick", "output 'y' (float32, B x 2 x T x 16) cannot be the next value of input 'pick'"),
        (("present_k=past_k", "present_v=past_k"), "pairs 'present_v' or 'past_k' twice"),
    ],
)
def test_bad_rules(rule, message):
    with refused(message):
        occ.compile(text_model(ATTENTION), state=rule)


@pytest.mark.parametrize("dump", ["step1_linalg", "step3_llvm"])
def test_a_dump_keeps_the_state(tmp_path, dump):
    compiler = occ.CPUCompiler()
    compiler.compile(text_model(ATTENTION), tmp_path / "a.so", state=RULE, dump_dir=tmp_path)
    compiler.compile(tmp_path / f"{dump}.mlir", tmp_path / "b.so")
    context, x = occ.load(tmp_path / "b.so").context(), tokens(70)
    check_steps(context, x, [66, 70])
    context.rewind(3)
    check_steps(context, x, [4], start=3)
    assert "@occ_extend_state(%context" in (tmp_path / "step2_vector.mlir").read_text()


PROGRAM = """
#include <assert.h>
#include "m.h"
int main(void) {
    static float x[2 * 100 * 16];
    int64_t shape[] = {1, 2, 100, 16}, one = 1, pick = 0;
    occ_tensor in[m_input_count], out[m_output_count] = {0};
    in[m_input_q] = in[m_input_k] = in[m_input_v] = (occ_tensor){x, OCC_FLOAT32, 4, shape};
    in[m_input_pick] = (occ_tensor){&pick, OCC_INT64, 1, &one};
    m_context *context = m_create(1);
    for (int step = 0; step < 5; step++) assert(!m_call(context, m_entry_main, in, out));
    assert(m_call(context, 1, in, out) == OCC_BAD_INPUT && m_rewind(context, 501) == OCC_BAD_INPUT);
    assert(!m_rewind(context, 500) && !m_rewind(context, 7) && !m_run(context, in, out));
    m_reset(context);
    assert(m_rewind(context, 1) == OCC_BAD_INPUT && !m_run(context, in, out));
    m_destroy(context);
}
"""


def test_from_c_under_valgrind(tmp_path):
    occ.CPUCompiler("x86-64-v2" if occ.TargetArch.detect_host().arch == "x86_64" else None).compile(
        text_model(ATTENTION), tmp_path / "m.so", state=RULE
    )
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run(
        [tool("cc"), "main.c", "./m.so", "-Wl,-rpath,.", "-o", "main"], cwd=tmp_path, check=True
    )
    checker = tool("valgrind"), "-q", "--error-exitcode=1", "--leak-check=full"
    subprocess.run([*checker, "./main"], cwd=tmp_path, check=True)
