"""Functions of jax.numpy, jax.nn and jax.lax against jax.jit. A family compiles as one model."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn
from jax.scipy import linalg, special
from support.jax_comparison import assert_matches, both_ways, floats


def integers(low, high, *shape):
    return np.random.default_rng(high).integers(low, high, shape, np.int32)


def with_specials(x):
    x.flat[:8] = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, 2.5, -1.5]
    return x


def named(module, names, wrap=lambda function: function):
    return {f"{module.__name__}.{name}": wrap(getattr(module, name)) for name in names.split()}


def of_first(function):
    return lambda x, *_: function(x)


ELEMENTWISE = {
    **named(
        jnp, "abs negative sign exp expm1 exp2 log log1p log2 log10 sqrt cbrt square", of_first
    ),
    **named(jnp, "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh", of_first),
    **named(jnp, "floor ceil round trunc isnan isinf isfinite signbit nan_to_num", of_first),
    **named(jnp, "add subtract multiply divide power maximum minimum fmax remainder"),
    **named(jnp, "floor_divide arctan2 hypot logaddexp copysign greater less_equal not_equal"),
    **named(nn, "relu relu6 sigmoid softplus silu elu selu leaky_relu gelu mish", of_first),
    **named(nn, "hard_tanh hard_swish log_sigmoid soft_sign", of_first),
    **named(lax, "rsqrt erf erfc erf_inv round", of_first),
    "exact gelu": lambda x, y: nn.gelu(y, approximate=False),
    "gammaln": lambda x, y: special.gammaln(abs(y) + 0.5),
    "clip": lambda x, y: jnp.clip(x, -0.5, 0.7),
    "where": lambda x, y: jnp.where(x > 0, x, y),
    "integer_pow": lambda x, y: y**-3,
    "saturating cast": lambda x, y: (x * 100).astype(jnp.int8),
    "reduce_precision": lambda x, y: lax.reduce_precision(x * 2e4, 5, 10),
    "bitcast": lambda x, y: lax.bitcast_convert_type(y, jnp.uint8),
    "8-bit floats": lambda x, y: (y.astype(jnp.float8_e4m3fn), y.astype(jnp.float8_e5m2)),
    "narrow floats": lambda x, y: (y.astype(jnp.bfloat16) * 3, x.astype(jnp.float16) + 1),
}

INTEGERS = {
    **named(jnp, "floor_divide remainder bitwise_and bitwise_xor left_shift right_shift gcd"),
    **named(lax, "div rem shift_right_logical"),
    **named(lax, "population_count clz bitwise_not sign", of_first),
    "power": lambda a, b: jnp.power(a, abs(b)),
    "unsigned": lambda a, b: (a.astype(jnp.uint32) // 7, a.astype(jnp.uint8) > b.astype(jnp.uint8)),
    "joined bits": lambda a, b: lax.bitcast_convert_type(a.astype(jnp.int8)[:, :4], jnp.int32),
    "int8 product": lambda a, b: jnp.dot(
        a.astype(jnp.int8), b.T.astype(jnp.int8), preferred_element_type=jnp.int32
    ),
    "bincount": lambda a, b: jnp.bincount(abs(b).ravel(), length=20),
    "one_hot": lambda a, b: nn.one_hot(b[0], 5),
    "random bits": lambda a, b: jax.random.bits(jax.random.key(a[0, 0]), (3, 5)),
}


def last_axis(function):
    return lambda x, *_: function(x, axis=-1)


REDUCTIONS = {
    **named(jnp, "sum prod max min mean var std argmax argmin nanmax any all", last_axis),
    **named(jnp, "cumsum cumprod sort argsort median", last_axis),
    **named(nn, "softmax log_softmax logsumexp standardize", last_axis),
    "sum of everything": lambda x, y: y.sum(),
    "sum of two axes": lambda x, y: y.sum((0, 2), keepdims=True),
    "sum of nothing": lambda x, y: y[:, :0].sum(1),
    "norm": lambda x, y: jnp.linalg.norm(y, axis=1),
    "cummax backwards": lambda x, y: lax.cummax(y, 1, reverse=True),
    "cumlogsumexp": lambda x, y: lax.cumlogsumexp(y, 2),
    "own region": lambda x, y: lax.reduce(y, 0.0, lambda a, b: jnp.hypot(a, b), (0, 2)),
    "initial value": lambda x, y: lax.reduce(y, 0.5, lax.max, (1,)),
    "top_k": lambda x, y: lax.top_k(x, 3),
    "sort by two keys": lambda x, y: lax.sort((jnp.round(y), -y, x), 1, num_keys=2),
    "stable descending": lambda x, y: jnp.argsort(jnp.round(y).ravel(), descending=True),
    "searchsorted": lambda x, y: jnp.searchsorted(jnp.linspace(-2, 2, 9), y[0]),
}

MOVEMENT = {
    "reshape": lambda x, i: x.reshape(7, -1),
    "transpose": lambda x, i: x.transpose(2, 0, 1),
    "concatenate": lambda x, i: jnp.concatenate([x, -x[:, :2], x[:, :0]], 1),
    "stack": lambda x, i: jnp.stack([x[0], x[2]], -1),
    "split": lambda x, i: jnp.split(x, [1, 4], 2),
    "tile": lambda x, i: jnp.tile(x[0], (2, 3)),
    "repeat": lambda x, i: jnp.repeat(x, 2, 1),
    "flip": lambda x, i: jnp.flip(x, (0, 2)),
    "roll": lambda x, i: jnp.roll(x, i[0, 0], 2),
    "strided slice": lambda x, i: x[1:, ::-2, 1:6:3],
    "pad": lambda x, i: jnp.pad(x, ((0, 0), (1, 2), (3, 0)), constant_values=2),
    "reflect": lambda x, i: jnp.pad(x[0], 2, "reflect"),
    "interior pad": lambda x, i: lax.pad(x, x[0, 0, 0], ((-1, 1, 0), (0, -2, 2), (1, 1, 1))),
    "tril": lambda x, i: jnp.tril(x, 1),
    "diagonal": lambda x, i: jnp.diagonal(x, 1, 1, 2),
    "eye": lambda x, i: jnp.eye(4, 6) + jnp.arange(6),
    "take": lambda x, i: jnp.take(x, i, 2),
    "take, clipped": lambda x, i: jnp.take(x, i, 1, mode="clip"),
    "take_along_axis": lambda x, i: jnp.take_along_axis(x[:, 0], i, 1),
    "two indices": lambda x, i: x[i[0], :, i[1]],
    "dynamic_slice": lambda x, i: lax.dynamic_slice(x, tuple(i[0, :3]), (2, 2, 3)),
    "batched slices": lambda x, i: jax.vmap(partial(lax.dynamic_slice_in_dim, slice_size=2))(
        x, i[:, 1]
    ),
    "dynamic_update_slice": lambda x, i: lax.dynamic_update_slice(x, -x[:2, :2], tuple(i[1, :3])),
    "at.set": lambda x, i: x.at[1, 1:3].set(7),
    "at.add": lambda x, i: x.at[:, :, i[2]].add(x[..., :4]),
    "at.max": lambda x, i: x.at[i[0], i[1]].max(0.5),
    "batched at.mul": lambda x, i: jax.vmap(lambda row, k: row.at[k].mul(3))(x, i),
    "segment_sum": lambda x, i: jax.ops.segment_sum(x[0, :4], i[1], 6),
    "nonzero": lambda x, i: jnp.nonzero(x[0] > 0, size=9),
    "resize": lambda x, i: jax.image.resize(x, (3, 8, 4), "linear"),
}

NHWC = ("NHWC", "HWIO", "NHWC")
convolve = partial(lax.conv_general_dilated, dimension_numbers=NHWC)


def max_pool(x):
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")


def positive_definite(x):
    return x[0, :4] @ x[0, :4].mT + 4 * jnp.eye(x.shape[2])


PRODUCTS = {
    "matmul": lambda x, w: x @ w[0, 0],
    "einsum": lambda x, w: jnp.einsum("bhwc,bkwc->kbh", x, x),
    "tensordot": lambda x, w: jnp.tensordot(x[:, :3], w, ((1, 3), (0, 2))),
    "outer": lambda x, w: jnp.outer(x[0, 0, 0], w[0, 0, 0]),
    "bfloat16 product": lambda x, w: jnp.dot(
        x.astype(jnp.bfloat16), w[0, 0].astype(jnp.bfloat16), preferred_element_type=jnp.float32
    ),
    "attention": lambda x, w: nn.dot_product_attention(x, x, x, is_causal=True),
    "convolution": lambda x, w: convolve(x, w, (2, 1), "SAME"),
    "dilated": lambda x, w: convolve(x, w, (1, 1), ((3, -1), (0, 2)), rhs_dilation=(2, 2)),
    "grouped": lambda x, w: convolve(x, w[:, :, :2], (1, 1), "VALID", feature_group_count=2),
    "depthwise": lambda x, w: convolve(x, w[:, :, :1, :4], (1, 1), "SAME", feature_group_count=4),
    "batch groups": lambda x, w: convolve(x, w, (1, 1), "VALID", batch_group_count=2),
    "NCHW": lambda x, w: lax.conv(x[:, :2], w[:, :, :3, :2], (1, 1), "SAME"),
    "conv_transpose": lambda x, w: lax.conv_transpose(x, w, (2, 3), "SAME"),
    "spread and strided": lambda x, w: convolve(x, w, (3, 1), ((1, 1), (0, 4)), (2, 2)),
    "convolve": lambda x, w: jnp.convolve(x[0, 0, :, 0], w[0, 0, 0]),
    "gradients": jax.grad(lambda x, w: max_pool(convolve(x, w, (2, 2), "SAME")).var(), (0, 1)),
    "max pool": lambda x, w: max_pool(x),
    "sum pool": lambda x, w: lax.reduce_window(
        x, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 2, 1), "VALID", (1, 2, 1, 1), (1, 1, 2, 1)
    ),
    "cholesky": lambda x, w: jnp.linalg.cholesky(positive_definite(x)),
    "solve": lambda x, w: jnp.linalg.solve(positive_definite(x)[0], x[1, 0]),
    "solve_triangular": lambda x, w: linalg.solve_triangular(positive_definite(x)[0], x[1, 0], "T"),
}

COMPLEX = {
    **named(jnp.fft, "fft ifft rfft rfft2", of_first),
    "irfft2": lambda x, z: jnp.fft.irfft2(z),
    "arithmetic": lambda x, z: (z * x + 2j) / (z - 1) - jnp.conj(z),
    "functions": lambda x, z: (jnp.abs(z), jnp.angle(z), jnp.exp(z), jnp.log(z), jnp.sqrt(z)),
    "product": lambda x, z: z @ z.T,
    "movement": lambda x, z: jnp.where(x > 0, z, jnp.array([1 + 2j] * 5 + [3j]))[::-1].sum(1),
}


def collatz(state):
    n, steps = state
    return jnp.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1


CONTROL = {
    "scan": lambda x, n: lax.scan(lambda h, row: (jnp.tanh(h + row), h), x[0], x),
    "scan backwards": lambda x, n: lax.scan(lambda h, r: (h + r, h * r), x[1], x, reverse=True),
    "swapped carries": lambda x, n: lax.scan(lambda c, _: (c[::-1], c[0]), (x, -x), length=3),
    "nested scans": lambda x, n: lax.map(lambda r: lax.scan(lambda a, b: (a + b, a), 0.0, r), x),
    "fori_loop": lambda x, n: lax.fori_loop(2, n, lambda i, y: y.at[i % 5].add(i), x),
    "no iterations": lambda x, n: lax.fori_loop(n, 3, lambda i, y: y + 1, x),
    "counter that wraps": lambda x, n: lax.while_loop(
        lambda s: s[0] < 9, lambda s: (s[0] + 1, s[1] + s[0] * 2000000011 // 3), (0, 0)
    ),
    "count that wraps": lambda x, n: (
        lax.while_loop(lambda i: i < n, lambda i: i + 1, 0) * 2000000011 // 3
    ),
    "while_loop": lambda x, n: lax.while_loop(lambda s: s[0] != 1, collatz, (n, 0)),
    "until small": lambda x, n: lax.while_loop(lambda y: abs(y).max() > 0.1, lambda y: y / 2, x),
    "cond": lambda x, n: [lax.cond(n > k, jnp.sin, lambda y: y * n, x) for k in (0, 99)],
    "switch": lambda x, n: [lax.switch(n - k, [jnp.sin, jnp.cos, jnp.exp], x) for k in (0, 26, 27)],
    "associative_scan": lambda x, n: lax.associative_scan(jnp.add, x),
    "checkpoint": lambda x, n: jax.grad(jax.checkpoint(lambda y: jnp.sin(y).sum()))(x),
}

FAMILIES = {
    "elementwise": (ELEMENTWISE, with_specials(floats(3, 23)), floats(3, 23)[::-1] * 2),
    "integers": (INTEGERS, integers(-999, 999, 5, 19), integers(-4, 40, 5, 19)),
    "reductions": (REDUCTIONS, with_specials(floats(3, 5, 7)), floats(3, 5, 7)),
    "movement": (MOVEMENT, floats(3, 5, 7), integers(-3, 10, 3, 4)),
    "products": (PRODUCTS, floats(2, 7, 9, 4), floats(3, 2, 4, 6)),
    "complex": (COMPLEX, floats(4, 6), floats(4, 12).view(np.complex64)),
    "control": (CONTROL, floats(5, 3), np.int32(27)),
}

CANCELLING = ("jax.numpy.logaddexp", "jax.nn.gelu")
INNER_TERMS = {"gammaln": 1}  # its series has terms of this size or more, whatever the input


@pytest.fixture(scope="module")
def results():
    return cache(lambda family: both_ways(*FAMILIES[family]))


@pytest.mark.parametrize(
    ("family", "name"),
    [(family, name) for family, (table, *_) in FAMILIES.items() for name in table],
)
def test_a_function_matches_jax(results, family, name):
    found, wanted, terms = results(family)
    is_summed = family not in ("elementwise", "integers") or name in CANCELLING
    assert_matches(found[name], wanted[name], terms[name] if is_summed else INNER_TERMS.get(name))
