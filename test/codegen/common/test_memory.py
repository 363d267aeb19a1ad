"""Memory planning. Inputs are read-only in every test, so a store to one would fault."""

import pytest
from support.kernel_cases import Case, check, given, weight
from support.machines import HOST

import occ
from occ.driver.loading import load_source
from occ.driver.stages import run_stages
from occ.frontends.common.protocol import Choices

SHARING = [
    "y1 = Identity(x)  y2 = Identity(x)  y3 = Identity(w)",
    "y1 = Relu(x)  y2 = Relu(x)  y3 = Reshape(y1, flat)  y4 = Reshape(y3, flat)",
    "a = MatMul(x, w)  y1 = Reshape(a, flat)  y2 = Flatten<axis=0>(a)  y3 = Neg(a)",
    # An operand that is read for the last time, but not in step with the result.
    "a = MatMul(x, w)  t = Transpose(a)  b = Add(a, t)  y = MatMul(b, w)",
    "a = MatMul(x, w)  p = MatMul(a, w)  b = Add(p, a)  y = MatMul(b, w)",
    "a = MatMul(x, w)  g = Gather(a, zero)  b = Sub(a, g)  y = MatMul(b, w)",
    # An operand that is still needed under another shape.
    "a = MatMul(x, w)  r = Reshape(a, flat)  b = Exp(a)  c = MatMul(b, w)  s = Softmax(r)"
    "  f = Reshape(c, flat)  y = Add(s, f)",
    # A residual, which may be overwritten.
    "a = MatMul(x, w)  p = MatMul(w, x)  b = Add(p, a)  y = MatMul(b, w)",
]


def case(text, rows=13):
    w = weight(13, 13, between=(-0.3, 0.3))
    return Case(text, x=given(rows, 13), w=w, flat=[-1], zero=0)


@pytest.mark.parametrize("pipeline", ["plain", "default"])
def test_tensors_share_memory_only_when_they_may(pipeline):
    growing = [case(SHARING[k], "n").at(n=[1, 40, 0, 7]) for k in (1, 2, 4, 6)]
    check(HOST, [*map(case, SHARING), *growing], pipeline)


def test_what_is_computed_from_weights_alone_lasts_from_run_to_run():
    text = (
        "t = Tanh(w)  n = ReduceL2(t, zero)  v = Div(t, n)  a = MatMul(x, v)  b = Add(a, n)"
        "  c = MatMul(b, w)  y1 = MatMul(c, t)  y2 = Softmax(v)  y3 = Reshape(n, flat)"
    )
    rows = Case(text, x=given("n", 13), w=weight(13, 13), flat=[-1], zero=[0]).at(n=[13, 2, 13])
    check(HOST, rows.both())


def plan_of(text, rows):
    loaded = load_source(case(text, rows).model(), HOST.target, None, Choices())
    run_stages(loaded, "vector")
    return loaded.program.plan


def test_a_chain_needs_two_buffers_however_long():
    chain = " ".join(f"a{k + 1} = MatMul(a{k}, w)" for k in range(9))
    text = f"a0 = Identity(x) {chain} y = MatMul(a9, w)"
    assert plan_of(text, 16).arena_bytes == 2 * 16 * 13 * 4
    assert plan_of(text, "n").slots == 2


def test_a_tail_overwrites_its_residual():
    text = (
        "a = MatMul(x, w)  y1 = MatMul(a, w)  p = MatMul(y1, w)  b = Add(p, a)  y2 = MatMul(b, w)"
    )
    assert plan_of(text, 16).arena_bytes == 16 * 13 * 4


def test_a_result_outlives_the_next_run():
    negate = Case("y = Neg(x)", x=given("n")).at(n=[9, 5])
    with occ.compile(negate.model()) as model:
        results = [model.run(negate.feeds(run))["y"] for run in (0, 1)]
    assert [y.tolist() for y in results] == [(-negate.feeds(run)["x"]).tolist() for run in (0, 1)]
