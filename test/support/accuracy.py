"""How far each element of a model's results may lie from the reference's.

An element is judged by the terms that make it up, and not by the largest in its tensor. Their size
is found by experiment: every operand of every node is disturbed by `TOLERANCE` of itself, and the
element may be off by as much as it then moves.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper

from support.onnx_models import reference_session

TOLERANCE = 1e-5
_DRAWS = 10
_EXACT_OPERANDS = {"Resize": 1, "Range": 0, "Pow": 1}  # from this position on
# ONNX Runtime adds to 1 on the way to these, so its own small results are rounding noise.
_NOISE_FLOORS = dict.fromkeys(("Sigmoid", "Gelu", "LogSoftmax"), TOLERANCE / 16)
_NOISE_FLOORS["Softmax"] = 1e-37  # where its exponential underflows


def disturbed(model):
    """A model that draws new noise for its operands in each run."""
    graph = (model := onnx.shape_inference.infer_shapes(model)).graph
    types = {x.name: x.type.tensor_type.elem_type for x in (*graph.input, *graph.value_info)}
    types |= {x.name: x.type.tensor_type.elem_type for x in graph.output}
    types |= {x.name: x.data_type for x in graph.initializer}
    nodes = []

    def add(op, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"noise{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def noise(like, mean, scale=TOLERANCE):
        return add("RandomNormalLike", like, mean=mean, scale=scale, seed=float(len(nodes)))

    for node in graph.node:
        for position, name in enumerate(node.input[: _EXACT_OPERANDS.get(node.op_type)]):
            if types.get(name) in (TensorProto.FLOAT, TensorProto.DOUBLE):
                node.input[position] = add("Mul", name, noise(name, 1.0))
        if node.op_type in _NOISE_FLOORS:
            (x,) = node.input
            error = noise(x, 0.0, _NOISE_FLOORS[node.op_type])
            value = add(
                node.op_type, x, **{a.name: helper.get_attribute_value(a) for a in node.attribute}
            )
            node = helper.make_node("Add", [value, error], node.output)
        nodes.append(node)
    result = helper.make_graph(nodes, "disturbed", graph.input, graph.output, graph.initializer)
    return helper.make_model(result, opset_imports=model.opset_import, ir_version=model.ir_version)


def model_draws(model, feeds):
    session = reference_session(disturbed(model))
    return (session.run(None, feeds) for _ in range(_DRAWS))


def function_draws(function, tensors):
    """The same for a function, of which only the arguments can be disturbed."""
    random = np.random.default_rng(0)

    def noisy(x):
        if x.dtype.kind != "f":
            return x
        return np.asarray(x * random.normal(1, TOLERANCE, x.shape), x.dtype)

    return (function({name: noisy(x) for name, x in tensors.items()}) for _ in range(_DRAWS))


def allowances(expected, draws, is_capped=True):
    """For each output, the error that each element may have.

    Noise can push a value over a step, as of Floor. So unless outliers may cancel each other, no
    element is allowed more than `TOLERANCE` of the largest.
    """
    squares = [np.zeros(want.shape) for want in expected]
    with np.errstate(all="ignore"):
        for outputs in draws:
            for total, got, want in zip(squares, outputs, expected):
                if want.dtype.kind == "f":
                    total += np.nan_to_num(got - want.astype("f8"), posinf=0, neginf=0) ** 2
    found = []
    for total, want in zip(squares, expected):
        size = np.abs(np.nan_to_num(want.astype("f8"), posinf=0, neginf=0))
        allowed = 2 * np.sqrt(total / _DRAWS) + TOLERANCE * size
        if is_capped:
            allowed = np.minimum(allowed, TOLERANCE * size.max(initial=1))
        found.append(allowed + np.finfo(np.float32).smallest_normal)
    return found


def difference(actual, expected, allowed):
    """What is wrong with the first output that is, or None."""
    for number, (got, want, limit) in enumerate(zip(actual, expected, allowed, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"output {number} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        wrong = got != want
        if want.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                is_near = np.abs(got.astype("f8") - want) <= limit
            wrong &= ~is_near & ~(np.isnan(got) & np.isnan(want))
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            return f"output {number}: {wrong.sum()} wrong, such as {got[at]} for {want[at]} at {at}"
    return None
