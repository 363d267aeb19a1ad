"""RNN, GRU and LSTM with random attributes."""

import numpy as np
import pytest
from support.onnx_draws import Cases, normal, one_of, several
from support.onnx_models import assert_close, floats, node_model, refused, run, run_reference

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}


def draw_layer(rng, op_type):
    steps, batch, features, hidden = several(rng, 4, 1, 5)
    direction = one_of(rng, "forward", "reverse", "bidirectional")
    count, units = 1 + (direction == "bidirectional"), GATES[op_type] * hidden
    states = [normal(rng, count, batch, hidden) for _ in range(1 + (op_type == "LSTM"))]
    inputs = [
        normal(rng, steps, batch, features),
        normal(rng, count, units, features),
        normal(rng, count, units, hidden) / 2,
        one_of(rng, None, normal(rng, count, 2 * units)),
        one_of(rng, None, rng.integers(1, steps + 1, batch, np.int32)),
        *(one_of(rng, None, state) for state in states),
        *[one_of(rng, None, normal(rng, count, 3 * hidden))] * (op_type == "LSTM"),
    ]
    node = {"hidden_size": hidden, "direction": direction, "outputs": 1 + len(states)}
    node |= one_of(rng, {}, {"clip": 0.8})
    if rng.integers(2):
        names = ["Sigmoid", "Tanh", "Softsign", "Relu"]
        node["activations"] = rng.choice(names, count * ACTIVATIONS[op_type]).tolist()
    switches = {"GRU": ["linear_before_reset"], "LSTM": ["input_forget"]}.get(op_type, [])
    return inputs, node | {name: one_of(rng, 0, 1) for name in switches}


@pytest.mark.parametrize("opset", [7, 22])
def test_layers(opset):
    rng, cases = np.random.default_rng(opset), Cases(opset, "onnxruntime")
    for op_type in GATES:
        inputs, node = draw_layer(rng, op_type)
        cases.add(op_type, *inputs, **node, constants=[1, 2, 3])
    cases.check(rtol=1e-4, atol=1e-4)


def test_batch_first_is_a_transposition():
    inputs, node = draw_layer(np.random.default_rng(0), "LSTM")
    y, *states = run_reference(*node_model("LSTM", *inputs, **node))
    swapped = [
        x.swapaxes(0, 1) if k in (0, 5, 6) and x is not None else x for k, x in enumerate(inputs)
    ]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    assert_close(run(*node_model("LSTM", *swapped, layout=1, **node)), expected, 1e-4, 1e-4)


def test_a_length_past_the_steps_is_refused():
    inputs = floats(3, 1, 2), floats(1, 4, 2), floats(1, 4, 4), None, np.int32([4])
    with refused("a sequence's length is 4, but there are 3 steps"):
        run(*node_model("RNN", *inputs, hidden_size=4))
