"""Attention and rotary embeddings with random attributes."""

import numpy as np
import pytest
from support.onnx_draws import Cases, normal, one_of, several
from support.onnx_models import floats, node_model, refused, run


def packed(x):
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


@pytest.mark.parametrize("opset", [23, 29])
def test_attention(opset):
    rng, cases = np.random.default_rng(opset), Cases(opset)
    for has_past in (False, True):
        batch, groups, share = several(rng, 3, 1, 2)
        queries, keys, past, depth, width = several(rng, 5, 2, 19)
        q = normal(rng, batch, groups * share, queries, depth)
        k, v = (normal(rng, batch, groups, keys, n) for n in (depth, width))
        cache = [normal(rng, batch, groups, past, n) for n in (depth, width)] * has_past
        shape = (*one_of(rng, (), (batch, 1)), queries, keys + past * has_past)
        mask = one_of(rng, None, normal(rng, *shape), rng.random(shape) < 0.7)
        node = {"is_causal": one_of(rng, 0, 1), "softcap": one_of(rng, 0.0, 2.0)}
        node |= one_of(rng, {}, {"scale": 0.3})
        if rng.integers(2):
            q, k, v = map(packed, (q, k, v))
            node |= {"q_num_heads": groups * share, "kv_num_heads": groups}
        cases.add("Attention", q, k, v, mask, *cache, **node, outputs=1 + len(cache))
    cases.check(symbolic=opset == 29, atol=1e-5)


def test_a_query_that_sees_nothing_gives_zeros():
    x = floats(1, 1, 2, 4)
    (y,) = run(*node_model("Attention", x, x, x, np.array([[1, 0], [0, 0]], bool), opset=24))
    np.testing.assert_allclose(y[0, 0], [x[0, 0, 0], np.zeros(4)], rtol=1e-6)


def test_rotary_embedding():
    rng, cases = np.random.default_rng(0), Cases(23)
    for interleaved, rotated in ((0, 0), (1, 4)):
        x, (cos, sin) = normal(rng, 2, 3, 5, 8), normal(rng, 2, 7, (rotated or 8) // 2)
        node = {"interleaved": interleaved, "rotary_embedding_dim": rotated, "constants": [1, 2]}
        x, node = (packed(x), node | {"num_heads": 3}) if interleaved else (x, node)
        cases.add("RotaryEmbedding", x, cos, sin, rng.integers(0, 7, (2, 5)), **node)
    cases.check()


def test_heads_must_divide():
    with refused("3 query heads do not make 2 groups"):
        run(*node_model("Attention", floats(1, 3, 2, 4), *[floats(1, 2, 2, 4)] * 2, opset=23))
