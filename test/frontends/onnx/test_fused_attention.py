"""ONNX Runtime's attention operators with random attributes and inputs, against ONNX Runtime."""

import numpy as np
import pytest
from frontends.onnx.test_extensions import DOMAIN, Extensions
from support.onnx_draws import normal, one_of, several
from support.onnx_models import (
    FULL,
    assert_close,
    floats,
    node_model,
    refused,
    run,
    run_reference,
    with_symbolic_shapes,
)

SEEDS = range(2 if FULL else 1)
NODES = 4  # in each model
ALONE = ("chunk", "sliding prompt", "sliding chunk")  # the steps that take no batch
DEPTH = 16  # of a head: the least that ONNX Runtime rotates


def some(rng, **options):
    return {name: one_of(rng, *values) for name, values in options.items() if rng.integers(2)}


def draw_bias(rng, batch, heads, queries, keys):
    shape = one_of(rng, 1, batch), one_of(rng, 1, heads), queries, keys
    return one_of(rng, None, normal(rng, *shape))


def draw_masking(rng, batch, heads, queries, keys, *other_masks):
    """The mask, the bias and the attributes. Every query keeps the first key."""
    marks, ends = rng.integers(-1, 3, (batch, queries, keys)), rng.integers(1, keys + 2, batch)
    marks[..., 0] = 1
    longest = np.concatenate([ends, np.zeros(2 * batch + 2)])
    mask = one_of(rng, None, ends, longest, marks[:, 0], marks, *other_masks)
    node = some(rng, scale=(0.0, 0.4), mask_filter_value=(-2.0, -1e4))
    node |= {"num_heads": heads, "unidirectional": one_of(rng, 0, 1, 1)}
    bias = draw_bias(rng, batch, heads, queries, keys)
    return None if mask is None else np.int32(mask), bias, node


@pytest.mark.parametrize("seed", SEEDS)
def test_multi_head_attention(seed):
    rng, cases = np.random.default_rng(seed), Extensions()
    for _ in range(NODES):
        batch, heads, queries, new = several(rng, 4, 1, 3)
        past, is_split = one_of(rng, (0, False), (0, True), (2, False))
        width = 4 if past or is_split else one_of(rng, 4, 6)
        q = normal(rng, batch, queries, heads * 4)
        k, v = (
            normal(rng, *((batch, heads, new, n) if is_split else (batch, new, heads * n)))
            for n in (4, width)
        )
        bias = one_of(rng, None, normal(rng, heads * (8 + width)))
        *masks, node = draw_masking(rng, batch, heads, queries, past + new)
        cache = normal(rng, 2, batch, heads, past, 4) if past else (None, None)
        operands = q, k, v, bias, *masks, *cache, None, None
        cases.add("MultiHeadAttention", *operands, **node, outputs=3 if past else 1)
    cases.check(symbolic=seed == 1, atol=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_attention_with_its_projections(seed):
    rng, cases = np.random.default_rng(seed), Extensions()
    for _ in range(NODES):
        (batch, heads, count), past = several(rng, 3, 1, 3), one_of(rng, 0, 2)
        sizes = [heads * n for n in (4, 4, 4 if past else one_of(rng, 4, 2))]
        x, weights = normal(rng, batch, count, 5), normal(rng, 5, sum(sizes)) / 2
        starts = rng.integers(0, past + 1, batch)
        ranges, single = np.concatenate([starts + count, starts]), np.zeros((batch, 1))
        mask, bias, node = draw_masking(rng, batch, heads, count, past + count, ranges, single)
        node |= some(rng, do_rotary=(0,), past_present_share_buffer=(0,))
        node |= {} if past else {"qkv_hidden_sizes": sizes}
        cache = normal(rng, 2, batch, heads, past, 4) if past else None
        operands = x, weights, normal(rng, sum(sizes)), mask, cache, None if past else bias, None
        cases.add("Attention", *operands, **node, outputs=2 if past else 1)
    cases.check(symbolic=False, atol=1e-5)


def test_what_a_unidirectional_query_sees():
    cases, k, v = Extensions(), floats(1, 3, 4), floats(1, 3, 4, seed=1)
    node = {"num_heads": 1, "unidirectional": 1}
    cases.add("MultiHeadAttention", floats(1, 1, 4), k, v, **node)
    cases.add("MultiHeadAttention", floats(1, 2, 4), k, v, **node)
    for hidden in (np.finfo(np.float32).min, -np.inf):
        bias = np.float32([[[[hidden, 0, 0], [0, 0, 0], [hidden] * 3]]])
        cases.add("MultiHeadAttention", k, k, v, None, None, bias, **node)
    cases.check(symbolic=False, atol=1e-5)


def draw_step(rng, kind):
    """A GroupQueryAttention's inputs and attributes, and which queries and cached rows count."""
    is_prompt, is_chunk = kind.endswith("prompt"), kind.endswith("chunk")
    batch, groups, share = 1 if kind in ALONE else 2, *several(rng, 2, 1, 2)
    heads, count = groups * share, one_of(rng, 2, 5) if is_prompt or is_chunk else 1
    counts = rng.integers(1, count + 1, batch)
    counts[0] = count
    starts = np.zeros(batch, int) if is_prompt else rng.integers(1, 9, batch)
    ends, fresh = starts + counts, 0 if kind == "shared token" else count
    total, window = ends.max(), one_of(rng, -1, 1, 3)
    capacity = one_of(rng, total - fresh, total + 2)
    node = {"num_heads": heads, "kv_num_heads": groups, "do_rotary": one_of(rng, 0, 1, 1)}
    node |= some(rng, scale=(0.0, 0.4), softcap=(0.0, 2.0), rotary_interleaved=(0, 1))
    node |= some(rng, smooth_softmax=(-1, 0, 1), qk_output=(0,), k_quant_type=("NONE",))
    if kind == "padded chunk":
        capacity = total = starts.max() + count
    held = np.full(batch, max(total, capacity))
    if kind.startswith("sliding"):
        window, spare = several(rng, 2, 1, 3)
        capacity, node["sliding_window_cache"] = window + spare - 1, 1
        held = ends - spare * np.maximum(-((capacity - ends) // spare), 0)
    elif window < 0 and kind != "padded chunk":
        node |= some(rng, causal=(0, 1))
    q, k, v = (
        normal(rng, batch, count, heads * DEPTH),
        *normal(rng, 2, batch, fresh, groups * DEPTH),
    )
    if fresh and rng.integers(2):
        q, k, v = np.concatenate([q, k, v], 2), None, None
    operands = [q, k, v, *normal(rng, 2, batch, groups, capacity, DEPTH), np.int32(ends - 1)]
    operands += [np.int32(total), *(normal(rng, 2, 32, 8) if node["do_rotary"] else [None] * 2)]
    operands += [one_of(rng, None, rng.integers(0, 20, (batch, count)))]
    operands += [draw_bias(rng, batch, heads, count, total), one_of(rng, None, normal(rng, heads))]
    if kind == "padded chunk":
        operands += [None] * 4 + [np.int32(counts)]
    is_padded = kind == "padded chunk"
    return operands, node | {"local_window_size": window}, counts if is_padded else None, held


STEPS = ["prompt", "token", "padded chunk", "sliding chunk"]
STEPS += ["chunk", "shared token", "sliding prompt", "sliding token"] * FULL


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", STEPS)
def test_group_query_attention(kind, seed):
    operands, node, counts, held = draw_step(np.random.default_rng([seed, *kind.encode()]), kind)
    model, feeds = node_model("GroupQueryAttention", *operands, **node, outputs=3, domain=DOMAIN)
    expected = run_reference(model, feeds)
    found = run(with_symbolic_shapes(model) if seed == 1 else model, feeds)
    assert [x.shape for x in found] == [x.shape for x in expected]
    for b, rows in enumerate(held):
        queries = None if counts is None else counts[b]
        ours, theirs = (
            [y[b, :queries], k[b, :, :rows], v[b, :, :rows]] for y, k, v in (found, expected)
        )
        assert_close(ours, theirs, atol=1e-5, note=str(node))


def test_a_padded_prompt_counts_on_from_its_first_position():
    cases, (q, k, v) = Extensions(), floats(3, 2, 4, DEPTH)
    operands = q, k, v, None, None, np.int32([3, 1]), np.int32(4), *floats(2, 12, 8)
    node = {"num_heads": 1, "kv_num_heads": 1, "do_rotary": 1, "outputs": 3}
    cases.add("GroupQueryAttention", *operands, np.int64([[4, 9, 2, 0], [7, 1, 3, 5]]), **node)
    cases.check(symbolic=False, atol=1e-5)


def step_with(*extra, last=2, **node):
    x, past = floats(1, 1, DEPTH), floats(1, 1, 2, DEPTH)
    operands = x, x, x, past, past, np.int32([last]), np.int32(last + 1), *extra
    node |= {"num_heads": 1, "kv_num_heads": 1, "domain": DOMAIN, "outputs": 3}
    return node_model("GroupQueryAttention", *operands, **node)


def test_empty_operands_past_the_known_ones_are_ignored():
    model, feeds = step_with(*[None] * 13)
    model.graph.node[0].output.extend(["", ""])
    assert_close(run(model, feeds), run_reference(*step_with()), atol=1e-5)


TABLES = floats(2, 4, 8)
REFUSALS = {
    "seqlens_k does not fit the cache": step_with(last=5),
    "its input q_norm_weight is not supported": step_with(*[None] * 7, *floats(2, DEPTH)),
    "attribute 'qk_output' is not supported at 1": step_with(qk_output=1),
    "it has 18 inputs, but takes at most 17": step_with(*[None] * 10, floats(1)),
    "index -1 is out of range": step_with(*TABLES, np.int64([[-1]]), do_rotary=1),
    "cache of 2 cannot hold a window of 3": step_with(sliding_window_cache=1, local_window_size=3),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_step_is_refused(message):
    with refused(message):
        run(*REFUSALS[message])
