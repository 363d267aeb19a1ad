"""Times JAX functions compiled by occ against jax.jit, on the same cores.

XLA has no setting for its number of threads, so both engines are confined to that many cores.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import occ
from benchmarks import harness
from benchmarks.engines import OCC, Arrays, Engine, Run

Model = tuple[Callable[[Any], Any], tuple[int, ...]]  # a function, and the shape of its input
_LIMIT = 1e-4


def _weights() -> Callable[..., np.ndarray]:
    """Draws arrays that keep the size of what passes through them."""
    rng = np.random.default_rng(0)
    return lambda *shape: rng.standard_normal(shape, np.float32) / int(np.prod(shape[:-1])) ** 0.5


def transformer_block(tokens: int = 128, width: int = 768, heads: int = 12) -> Model:
    draw = _weights()

    def dense(inputs: int, outputs: int) -> Callable[[Any], Any]:
        kernel, bias = draw(inputs, outputs), draw(outputs)
        return lambda x: x @ kernel + bias

    def layer_norm() -> Callable[[Any], Any]:
        scale, bias = draw(width), draw(width)
        return lambda x: (
            (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5) * scale
            + bias
        )

    before, between = layer_norm(), layer_norm()
    project, mix = dense(width, 3 * width), dense(width, width)
    widen, narrow = dense(width, 4 * width), dense(4 * width, width)

    def block(x: Any) -> Any:
        q, k, v = (t.reshape(*x.shape[:2], heads, -1) for t in jnp.split(project(before(x)), 3, -1))
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / (width // heads) ** 0.5
        scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -1e9)
        x += mix(jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v).reshape(x.shape))
        return x + narrow(jax.nn.gelu(widen(between(x))))

    return block, (1, tokens, width)


def convolutional_net(size: int = 128, widths: tuple[int, ...] = (64, 128, 256)) -> Model:
    """A stem and residual stages, in NHWC."""
    draw = _weights()

    def convolution(taps: int, inputs: int, outputs: int, stride: int = 1) -> Callable[[Any], Any]:
        kernel, scale, bias = draw(taps, taps, inputs, outputs), draw(outputs), draw(outputs)
        numbers = ("NHWC", "HWIO", "NHWC")
        return lambda x: (
            lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", None, None, numbers)
            * scale
            + bias
        )

    stem, head = convolution(7, 3, widths[0], 2), draw(widths[-1], 1000)
    stages = [
        (convolution(3, a, b, stride), convolution(3, b, b), convolution(1, a, b, stride))
        for a, b, stride in zip(widths[:1] + widths, widths, (1, 2, 2))
    ]

    def net(x: Any) -> Any:
        x = jax.nn.relu(stem(x))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        for first, second, shortcut in stages:
            x = jax.nn.relu(second(jax.nn.relu(first(x))) + shortcut(x))
        return x.mean((1, 2)) @ head

    return net, (1, size, size, 3)


def recurrence(steps: int = 100, batch: int = 8, width: int = 256) -> Model:
    """An LSTM under lax.scan."""
    draw = _weights()
    from_input, from_state, bias = draw(width, 4 * width), draw(width, 4 * width), draw(4 * width)

    def step(state: Any, x: Any) -> Any:
        h, c = state
        i, f, g, o = jnp.split(x @ from_input + h @ from_state + bias, 4, -1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    def lstm(x: Any) -> Any:
        return lax.scan(step, (jnp.zeros(x.shape[1:]),) * 2, x)[1]

    return lstm, (steps, batch, width)


MODELS = {model.__name__: model for model in (transformer_block, convolutional_net, recurrence)}


@dataclass(frozen=True)
class Jitted(Engine):
    """`path` is the name of a model."""

    def load(self, examples: Arrays) -> Run:
        function, x = jax.jit(MODELS[self.path.name]()[0]), jnp.asarray(examples["x"])
        return lambda _: [function(x).block_until_ready()]


def main() -> int:
    parser = harness.parser(__doc__, rounds=15)
    parser.add_argument("names", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    table = harness.Table("model", "occ (ms)", "jax.jit (ms)", "speedup", "error")
    for name in options.names:
        with table.case(name) as folder:
            function, shape = MODELS[name]()
            inputs = {"x": np.random.default_rng(1).standard_normal(shape, np.float32)}
            occ.CPUCompiler().compile(function, library := folder / "model.so", inputs)
            engines = [
                Engine(OCC, library, options.threads),
                Jitted("jax.jit", Path(name), options.threads),
            ]
            ours, theirs = harness.race(engines, inputs, options.rounds)
            error = ours.checked_against(theirs, _LIMIT)
            times = (f"{result.milliseconds:.2f}" for result in (ours, theirs))
            table.add(name, *times, f"{ours.speedup_over(theirs):.2f}", f"{error:.0e}")
    return int(table.failed)


if __name__ == "__main__":
    sys.exit(main())
