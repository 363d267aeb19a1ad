"""The gather and scatter families, and padding."""

import numpy as np
import pytest
from support.onnx_draws import Cases, axis_of, shape_of, tied
from support.onnx_models import floats, ints, node_model, refused, run


def element_indices(rng, shape, axis):
    sizes = [rng.integers(1, dim + 1) for dim in shape]
    sizes[axis] = rng.integers(0, 7)
    return rng.integers(-shape[axis], shape[axis], sizes)


def index_tuples(rng, leading, extents):
    return rng.integers(np.negative(extents), extents, (*leading, len(extents)))


def test_gathers():
    rng, cases = np.random.default_rng(0), Cases(21, "onnxruntime")
    for _ in range(4):
        x = floats(*shape_of(rng, 2))
        axis, shared = axis_of(rng, x.ndim), int(rng.integers(2))
        picks = rng.integers(-x.shape[axis], x.shape[axis], shape_of(rng, 0, 2, least=0))
        cases.add("Gather", x, picks, axis=axis, constants=[1])
        cases.add("GatherElements", x, element_indices(rng, x.shape, axis), axis=axis)
        extents = x.shape[shared : rng.integers(shared, x.ndim) + 1]
        tuples = index_tuples(rng, (*x.shape[:shared], 3), extents)
        cases.add("GatherND", x, tuples, batch_dims=shared, constants=[1])
    for batch in (0, 1):
        x, lengths = floats(4, 4, 2), ints(0, 4, 1, 3)
        y = np.swapaxes(x, 0, batch).copy()
        for row, length in zip(y, lengths):
            row[:length] = row[:length][::-1].copy()
        axes = {"batch_axis": batch, "time_axis": 1 - batch}
        cases.add("ReverseSequence", x, lengths, **axes, expected=[np.swapaxes(y, 0, batch)])
    cases.check()


@pytest.mark.parametrize(("opset", "last"), [(9, 5), (11, 7)])
def test_one_hot_counts_from_the_end_since_opset_11(opset, last):
    cases, expected = Cases(opset), ints([5, 7, 5], [5, 5, last], [5, 5, 5])
    operands = np.float32([1.5, -1, 3]), np.float32(3), ints(5, 7)
    cases.add("OneHot", *operands, constants=[1, 2], expected=[expected])
    cases.check()


def scattered(x, places, updates, reduction):
    groups = {}
    for place, update in zip(places, updates):
        groups.setdefault(tuple(np.mod(place, x.shape[: len(place)])), []).append(update)
    y, combine = x.copy(), {"add": np.sum, "mul": np.prod, "max": np.max, "min": np.min}
    for place, group in groups.items():
        values = np.array([x[place], *group])
        if reduction == "mean":
            total = values.astype(object).sum(0)
            y[place] = total / len(values) if x.dtype.kind == "f" else total // len(values)
        else:
            y[place] = group[-1] if reduction == "none" else combine[reduction](values, 0)
    return y


def test_scatters_with_repeated_indices():
    rng, cases = np.random.default_rng(1), Cases(29)
    for reduction in ("none", "add", "mul", "max", "min", "mean"):
        x = tied(rng, shape_of(rng, most=3), nans=0.1)
        axis = axis_of(rng, x.ndim)
        indices = element_indices(rng, x.shape, axis)
        updates = tied(rng, indices.shape, nans=0.1)
        places = np.indices(indices.shape)
        places[axis] = indices
        y = scattered(x, places.reshape(x.ndim, -1).T, updates.ravel(), reduction)
        node = {"reduction": reduction, "constants": [1]}
        cases.add("ScatterElements", x, indices, updates, axis=axis, **node, expected=[y])

        scale = 2**61 if reduction == "mean" else 1
        x, length = tied(rng, (2, 3), np.int64) * scale, rng.integers(1, 3)
        tuples = index_tuples(rng, [7], x.shape[:length])
        updates = tied(rng, (7, *x.shape[length:]), np.int64) * scale
        y = scattered(x, tuples, updates, reduction)
        cases.add("ScatterND", x, tuples, updates, **node, expected=[y])
    cache, update = floats(2, 5, 3), floats(2, 3, 3)
    cases.add("TensorScatter", cache, update, ints(2, 0), constants=[2])
    cases.add("TensorScatter", cache, update, ints(4, 13), mode="circular", constants=[2])
    cases.check()


def test_pads_crop_first_and_may_exceed_the_input():
    rng, cases = np.random.default_rng(2), Cases(21)
    for mode in ("constant", "reflect", "edge", "wrap") * 3:
        x = floats(*shape_of(rng, least=3))
        axes = rng.permutation(x.ndim)[:2]
        pads = rng.integers(-1, 7, (2, len(axes)))
        margins = np.zeros((x.ndim, 2), int)
        margins[axes] = pads.T
        kept = x[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in margins)]
        filler = {"constant_values": 9} if mode == "constant" else {}
        y = np.pad(kept, np.maximum(margins, 0), mode, **filler)
        operands = pads.ravel(), np.float32(9), axes - x.ndim
        cases.add("Pad", x, *operands, mode=mode, constants=[1, 2, 3], expected=[y])
    cases.add("Pad", floats(0, 2), ints(1, 0, 1, 0), constants=[1])
    cases.add("Pad", floats(4), ints(-5, 3), constants=[1])
    cases.check()


def test_pad_with_attributes():
    cases = Cases(7, "onnxruntime")
    cases.add("Pad", floats(2, 3), pads=[1, 0, 0, 2], value=1.5)
    cases.check()


def test_tile_and_trilu():
    rng, cases = np.random.default_rng(3), Cases(21)
    for upper in (0, 1) * 2:
        x = tied(rng, shape_of(rng, 2, least=upper), np.int32)
        cases.add("Tile", x, rng.integers(upper, 4, x.ndim), constants=[1])
        cases.add("Trilu", x, rng.integers(-3, 4), upper=upper, constants=[1])
    cases.check()


X = floats(2, 3)


@pytest.mark.parametrize(
    ("message", "op_type", "inputs", "attributes"),
    [
        ("index 2 is out of range", "GatherElements", [X, ints([2])], {}),
        ("a dimension of 4 where its data has 3", "GatherElements", [X, ints([0] * 4)], {}),
        ("index -4 is out of range", "GatherND", [X, ints([1, -4])], {}),
        ("an index has 3 parts", "GatherND", [X, ints([0, 0, 0])], {}),
        ("index 2 is out of range", "ScatterND", [X, ints([2]), floats(1, 3)], {}),
        ("axis 1 of the updates is 2, not 3", "ScatterND", [X, ints([0]), floats(1, 2)], {}),
        ("'reduction' is 'mean'", "ScatterND", [X, ints([0]), X[:1]], {"reduction": "mean"}),
        ("a write index is 1", "TensorScatter", [X, X, ints(0, 1)], {"axis": 1}),
        ("a sequence's length is -1", "ReverseSequence", [X, ints(1, -1, 1)], {}),
        ("the depth is -1", "OneHot", [ints(0), ints(-1), floats(2)], {}),
        ("2 pads for 2 axes", "Pad", [X, ints(1, 1)], {}),
        ("which is negative", "Pad", [X, ints(-3, 0, 0, 0)], {}),
        ("nothing to be padded with", "Pad", [X, ints(-2, 0, 1, 0)], {"mode": "edge"}),
        ("the shape is too large", "Tile", [X, ints(2**40, 2**40)], {}),
    ],
)
def test_refusals(message, op_type, inputs, attributes):
    with refused(message):
        run(*node_model(op_type, *inputs, opset=24, **attributes))
