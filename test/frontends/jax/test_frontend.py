"""Arguments, weights, symbolic shapes, files and errors of JAX programs."""

import inspect
import runpy
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support.jax_comparison import assert_computes, floats

import occ
from occ.ir.graph import Check, Compute, Constant, Loop, Size
from occ.targets import TargetArch

ROOT = Path(__file__).parents[3]


def load(function, *examples, **options):
    target = TargetArch.named("haswell")
    return occ.JAXFrontend().load(function, target, example_inputs=examples, **options)


class State(NamedTuple):
    mean: jax.Array
    count: jax.Array


def test_arguments_and_results_nest_as_the_function_has_them():
    def step(state, batch, unused, key, *, rate):
        noise = jax.random.normal(key, state.mean.shape)
        mean = state.mean + rate * (batch["x"] * batch["mask"]).sum(0) + noise
        return {"state": State(mean, state.count + 1), "extra": [None, batch["x"]]}

    batch = {"x": jnp.asarray(floats(4, 3)), "mask": floats(4, 1) > 0, "labels": None}
    given = {"rate": 0.5, "state": State(floats(3), np.int32(2)), "batch": batch}
    given |= {"unused": floats(2), "key": jax.random.key(1)}
    model = occ.compile(step, given, threads=1)
    inputs = "state.mean state.count batch.mask batch.x unused key rate"
    assert [spec.name for spec in model.signature.inputs] == inputs.split()
    assert [
        spec.name for spec in model.signature.outputs
    ] == "extra.1 state.mean state.count".split()  # noqa: SIM905
    arguments = (given["state"], batch, floats(2), jax.random.key(7))
    assert_computes(partial(model, rate=0.25), partial(jax.jit(step), rate=0.25), *arguments)
    with pytest.raises(occ.OccError, match="not nested as the examples were"):
        model(given["state"], {"x": batch["x"]}, *arguments[2:], rate=0.25)


def test_what_a_jitted_function_closes_over_is_a_weight_outside_the_ir():
    first, second = floats(64, 32), jnp.asarray(floats(32, 16), jnp.bfloat16)
    inner = jax.jit(lambda x: x.astype(jnp.bfloat16) @ second)
    program = load(jax.jit(lambda x: inner(x @ first)), floats(2, 64))
    weights = {n.weight.shape: n.weight for n in program.graph.walk() if isinstance(n, Constant)}
    assert np.shares_memory(weights[64, 32].load(), first)
    assert np.array_equal(weights[32, 16].load(), second.astype(np.float32))
    assert "stablehlo.dot_general" in (text := program.input_text()) and "dense" not in text


def test_one_library_serves_every_size():
    filters, mix = floats(3, 3, 2, 4) / 4, floats(4, 4) / 2

    def function(x, pairs):
        y = lax.conv_general_dilated(
            x, filters, (2, 2), "SAME", None, None, ("NHWC", "HWIO", "NHWC")
        )
        y = lax.reduce_window(y, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME")
        rows = y.reshape(y.shape[0], -1, 4)
        last, states = lax.scan(lambda h, r: (jnp.tanh(h @ mix + r), h), rows[0], rows)
        line = pairs.reshape(-1, 2)[::-1, 0]
        padded = jnp.pad(line, (1, 2)) + jnp.arange(line.size + 3)
        sums, hashed = jnp.cumsum(rows, 1)[:, 1:], jnp.int32(x.shape[1]) * 2000000011 // 3
        return last, states, sums, jnp.sort(padded), lax.top_k(padded, 2), hashed

    shapes = {"x": ("b", "h", "w", 2), "pairs": ("2*b",)}
    model = occ.compile(function, (floats(1, 4, 4, 2), floats(2)), shapes=shapes, threads=1)
    for b, h, w in ((1, 1, 1), (3, 13, 6)):
        arguments = floats(b, h, w, 2), floats(2 * b)
        assert_computes(model, jax.jit(function), *arguments)
    with pytest.raises(occ.OccError, match="the inputs' shapes do not fit"):
        model(floats(2, 4, 4, 2), floats(6))


def test_arithmetic_on_sizes_wraps_in_int32_or_is_refused():
    def function(x):
        n = jnp.int32(x.shape[0])
        return n * 50000 // 7, n * 50000 > 0, n * n, (n * 50000).astype(jnp.float32)

    symbolic = {"shapes": {"x": ("n",)}, "threads": 1}
    model = occ.compile(function, (floats(2),), **symbolic)
    for n in (3, 50_000, 100_000):
        assert_computes(model, jax.jit(function), floats(n))
    model = occ.compile(lambda x: jnp.int32(x.shape[0] ** 2) // 7, (floats(2),), **symbolic)
    assert model(floats(100)) == 1428
    with pytest.raises(occ.OccError, match="overflows int32"):
        model(floats(100_000))


def test_sizes_are_worked_out_at_compile_time():
    def function(x):
        return x[:, ::2].reshape(x.shape[0], -1).mean(1)

    graph = load(function, floats(2, 4, 3), shapes={"x": ("b", "n", 3)}).graph
    assert not any(isinstance(node, Size) for node in graph.walk())
    fixed = load(function, floats(2, 4, 3), shapes={"x": ("b", "n", 3)}, dims={"b": 2, "n": 7})
    assert fixed.signature.outputs[0].shape == (2,)
    assert not any(isinstance(node, Check) for node in fixed.graph.walk())


def test_a_scan_carries_only_its_state_and_its_results():
    weight = floats(8, 8)
    graph = load(lambda x: lax.scan(lambda h, r: (h @ weight + r, h), x[0], x), floats(5, 8)).graph
    (loop,) = (node for node in graph.nodes if isinstance(node, Loop))
    assert [tensor.shape for tensor in loop.outputs] == [(8,), (5, 8)]
    assert not any(isinstance(node, Size | Check) for node in loop.body.nodes)


def test_a_product_has_its_weight_on_the_side_that_is_packed():
    weight = floats(16, 8)
    graph = load(jax.vmap(lambda x: weight @ x), floats(3, 8)).graph
    (product,) = (node for node in graph.nodes if isinstance(node, Compute) and node.reduction)
    assert product.result.shape == (3, 16)


def test_an_export_compiles_as_an_object_and_as_a_file(tmp_path):
    weight, x = floats(3, 40), floats(5, 3)
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 3"), np.float32)
    exported = jax.export.export(jax.jit(lambda x: jax.nn.gelu(x @ weight, False)))(spec)
    (tmp_path / "m.mlirbc").write_bytes(exported.mlir_module_serialized)
    for source in (exported, tmp_path / "m.mlirbc"):
        assert_computes(occ.compile(source, threads=1), exported.call, x)


def eigenvalues(x):
    square = x @ x.T
    return jnp.linalg.eigvalsh(square)  # here


def factors(x):
    return jax.jit(lambda y: jnp.linalg.qr(y + 1))(x)  # here


def branches_on_data(x):
    return x if x.sum() > 0 else -x  # here


@pytest.mark.parametrize(
    ("function", "cause"),
    [(eigenvalues, "eigh"), (factors, "@Qr is not supported"), (branches_on_data, "cannot trace")],
)
def test_what_cannot_be_compiled_is_named_with_its_source_line(function, cause):
    lines, first = inspect.getsourcelines(function)
    with pytest.raises(occ.OccError) as caught:
        load(function, floats(3, 3))
    assert f"{__file__}:{first + len(lines) - 1}: " in caught.value.message
    assert cause in caught.value.message


@pytest.mark.parametrize(
    ("examples", "shapes", "message"),
    [
        (("text",), None, "the example 'x' is a str, not an array"),
        ((floats(2),), {"y": (2,)}, "no input is named 'y'; they are x"),
        ((floats(2),), {"x": (2, 2)}, "input 'x' has rank 1, not 2"),
        ((floats(2),), {"x": ("n +",)}, "the shape of 'x'"),
    ],
)
def test_wrong_examples_are_refused(examples, shapes, message):
    with pytest.raises(occ.UsageError, match=message):
        load(lambda x: x, *examples, shapes=shapes)


def test_without_jax_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(occ.OccError, match=r"opencompiler\[jax\]"):
        load(lambda x: x, floats(2))


def test_the_example(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["jax_model.py", str(tmp_path / "classifier.so")])
    runpy.run_path(str(ROOT / "examples" / "jax_model.py"))
    assert "labels:" in capsys.readouterr().out
    assert "classifier_run" in (tmp_path / "classifier.h").read_text()
