"""Reshaping and slicing, with random operands given both as constants and at run time."""

import numpy as np
import pytest
from support.onnx_models import (
    assert_close,
    check,
    check_node,
    floats,
    ints,
    node_model,
    refused,
    run,
    side_by_side,
    text_model,
)

import occ
from occ.ir.graph import Check, Size

CASES = 6
FAR = [-(2**63), -(2**31), 2**31 - 1, 2**63 - 1]


def random_tensor(rng, sizes=(1, 2, 3, 5, 7)):
    return floats(*rng.choice(sizes, rng.integers(1, 5)))


def random_axes(rng, rank, count=None):
    axes = rng.permutation(rank)[: count or rng.integers(1, rank + 1)]
    return axes - rank * rng.integers(2, size=len(axes))


def draw_slice(rng):
    x = random_tensor(rng, (0, 1, 2, 5, 7, 7, 7))
    axes = random_axes(rng, x.ndim)
    starts, ends = rng.choice([*range(-9, 10), *FAR], (2, len(axes)))
    steps = rng.choice([1, 1, 2, 3, -1, -1, -2, FAR[0], FAR[-1]], len(axes))
    y = x
    for axis, start, end, step in zip(*(a.tolist() for a in (axes, starts, ends, steps))):
        # Going backwards, ONNX clamps a start before the first element to it, and NumPy does not.
        start = max(start, -x.shape[axis]) if step < 0 else start
        y = y.take(np.arange(x.shape[axis])[start:end:step], axis)
    return "Slice", [x, starts, ends, axes, steps], {}, [y]


def draw_reshape(rng):
    x = random_tensor(rng)
    shape = rng.permutation([*x.shape[:-2], int(np.prod(x.shape[-2:])), 1])
    wanted = ints(*(0 if x.shape[k : k + 1] == (n,) else n for k, n in enumerate(shape)))
    wanted[rng.integers(len(wanted))] = -1
    return "Reshape", [x, wanted], {}, [x.reshape(shape)]


def draw_unsqueeze(rng):
    x, count = random_tensor(rng), rng.integers(1, 3)
    axes = random_axes(rng, x.ndim + count, count)
    return "Unsqueeze", [x, axes], {}, [np.expand_dims(x, tuple(axes))]


def draw_squeeze(rng):
    _, (x, axes), _, (y,) = draw_unsqueeze(rng)
    return "Squeeze", [y, axes], {}, [x]


def draw_expand(rng):
    x = random_tensor(rng, (1, 1, 3, 5))
    shape = ints(2, *(rng.choice([0, 1, 4]) if n == 1 else rng.choice([1, n]) for n in x.shape))
    shape = shape[rng.integers(len(shape)) :]
    return "Expand", [x, shape], {}, [x * np.ones(shape, x.dtype)]


def draw_split(rng):
    x = random_tensor(rng)
    (axis,) = random_axes(rng, x.ndim, 1)
    cuts = np.sort(rng.integers(x.shape[axis] + 1, size=2))
    sizes = np.diff([0, *cuts, x.shape[axis]])
    return "Split", [x, sizes], {"axis": axis, "outputs": 3}, np.split(x, cuts, axis)


def draw_concat(rng):
    _, (x, _), attributes, parts = draw_split(rng)
    return "Concat", parts, {"axis": attributes["axis"]}, [x]


def draw_transpose(rng):
    x = random_tensor(rng)
    order = rng.permutation(x.ndim).tolist()
    return "Transpose", [x], {"perm": order}, [x.transpose(order)]


def draw_range(rng):
    start, limit, step = *rng.integers(-9, 10, 2), rng.choice([1, 2, 5, -1, -3])
    return "Range", [start, limit, step], {}, [np.arange(start, limit, step)]


DRAWS = [value for name, value in list(globals().items()) if name.startswith("draw_")]


@pytest.mark.parametrize("draw", DRAWS)
def test_random_operands(draw):
    rng = np.random.default_rng(1)
    cases = [draw(rng) for _ in range(CASES)]
    expected = [y for *_, outputs in cases for y in outputs]
    fixed = [node_model(op, *xs, constants=range(1, len(xs)), **kw) for op, xs, kw, _ in cases]
    check(*side_by_side(fixed), expected)
    given = [node_model(op, *xs, **kw) for op, xs, kw, _ in cases]
    assert_close(run(*side_by_side(given)), expected)


def test_operands_that_used_to_be_attributes():
    x = floats(4, 1, 6)
    cases = [
        node_model("Slice", x, starts=[1, -4], ends=[100, -1], axes=[0, 2], opset=9),
        node_model("Squeeze", x, axes=[1], opset=9),
        node_model("Squeeze", x, opset=9),
        node_model("Unsqueeze", x, axes=[0, 4], opset=9),
        node_model("Split", x, split=[1, 5], axis=2, outputs=2, opset=9),
        node_model("Split", x, outputs=2, opset=9),
        node_model("Dropout", x, ratio=0.3, opset=9),
    ]
    check(*side_by_side(cases), symbolic=False)


def test_a_concat_of_many_parts():
    check_node("Concat", *(floats(2, k % 3, seed=k) for k in range(50)), axis=1, symbolic=False)


@pytest.mark.parametrize("constants", [[], [1, 2, 3, 4]], ids=["run_time", "constant"])
@pytest.mark.parametrize(
    ("op_type", "operands", "message"),
    [
        ("Reshape", [ints(4, 2)], "cannot reshape 6 elements into a shape of 8"),
        ("Reshape", [ints(-1, -1)], "more than one -1"),
        ("Reshape", [ints(-2, -3)], "-2, which is negative"),
        ("Expand", [ints(2, 2)], "do not broadcast"),
        ("Squeeze", [ints(0)], "cannot squeeze a dimension of 2"),
        ("Unsqueeze", [ints(3)], "axis 3 is out of range for rank 3"),
        ("Unsqueeze", [ints(0, -4)], "axis -4 repeats"),
        ("Slice", [ints(0), ints(1), ints(0), ints(0)], "a step is 0"),
        ("Split", [ints(3)], "the parts add up to 3, but the axis has 2"),
        ("Gather", [ints(1, -3)], "index -3 is out of range for a dimension of 2"),
    ],
)
def test_bad_operands_are_refused(op_type, operands, message, constants):
    case = node_model(op_type, floats(2, 3), *operands, constants=constants[: len(operands)])
    with refused(message):
        run(*case)


@pytest.mark.parametrize("op_type", ["Reshape", "Expand"])
def test_a_size_that_would_overflow_is_refused(op_type):
    with refused("the shape is too large"):
        run(*node_model(op_type, floats(0), ints(2**32, 2**32, 0)))


def test_shape_arithmetic_leaves_plain_dimensions():
    model = text_model(
        """g (float[batch, length, 8] x) => (float[batch, length, 2, 4] z)
        <float[1, 3, 8] table = {TABLE}> {
            zero = Constant<value_ints = [0]>()
            one = Constant<value_ints = [1]>()
            length = Shape<start = 1, end = 2>(x)
            positions = Slice(table, zero, length, one)
            shape = Shape(x)
            any = Constant<value_int = -1>()
            is_any = Equal(shape, any)
            wanted = Where(is_any, one, shape)
            stretched = Expand(positions, wanted)
            y = Add(x, stretched)
            heads = Constant<value_ints = [0, -1, 2, 4]>()
            z = Reshape(y, heads)
        }""".replace("TABLE", ", ".join(map(str, range(24))))
    )
    program = occ.ONNXFrontend().load(model, occ.TargetArch.detect_host())
    assert program.signature.outputs[0].shape == ("batch", "length", 2, 4)
    assert not any(isinstance(node, Size) for node in program.graph.nodes)
    assert any(isinstance(node, Check) for node in program.graph.nodes)
    check(model, {"x": floats(2, 2, 8)}, symbolic=False)
    with refused("do not broadcast"):
        run(model, {"x": floats(2, 4, 8)})
