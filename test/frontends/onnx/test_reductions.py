"""Reductions, running totals, Einsum and Det."""

import numpy as np
import pytest
from support.onnx_draws import Cases, axis_of, shape_of, tied
from support.onnx_models import floats, ints, node_model, refused, run

REDUCTIONS = {
    "Sum": np.sum,
    "Prod": np.prod,
    "Max": lambda x, **axes: np.max(x, initial=-np.inf, **axes),
    "Min": lambda x, **axes: np.min(x, initial=np.inf, **axes),
    "L1": lambda x, **axes: np.sum(abs(x), **axes),
    "L2": lambda x, **axes: np.sqrt(np.sum(x * x, **axes)),
    "SumSquare": lambda x, **axes: np.sum(x * x, **axes),
    "Mean": lambda x, **axes: np.sum(x, **axes) / np.sum(np.ones_like(x), **axes),
    "LogSum": lambda x, **axes: np.log(np.sum(x, **axes)),
    "LogSumExp": np.logaddexp.reduce,
}


@pytest.mark.parametrize("opset", [11, 18])
def test_reductions(opset):
    rng, cases = np.random.default_rng(opset), Cases(opset)
    for name, definition in REDUCTIONS.items():
        x = tied(rng, shape_of(rng, 2, least=0), nans=0.03)
        axes = rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)] - x.ndim * rng.integers(2)
        keeps, skips = int(rng.integers(2)), int(rng.integers(2)) * (opset >= 18)
        with np.errstate(all="ignore"):
            y = definition(x, axis=tuple(axes) if axes.size or skips else None, keepdims=keeps > 0)
        node = {"keepdims": keeps, "expected": [y]}
        if opset >= 18:
            cases.add(f"Reduce{name}", x, axes, noop_with_empty_axes=skips, constants=[1], **node)
        else:
            cases.add(f"Reduce{name}", x, axes=axes.tolist() or None, **node)
    cases.check()


def test_reductions_at_the_edges_of_their_types():
    cases, big = Cases(20), np.int32([2**31 - 1] * 3)
    rows = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [-1000, -np.inf]])
    expected = np.logaddexp.reduce(rows, 1, keepdims=True)
    cases.add("ReduceLogSumExp", rows, ints(1), constants=[1], expected=[expected])
    cases.add("ReduceMean", big, expected=[big[:1]])
    cases.add("ReduceL2", np.int32([30000 * 3, 40000 * 3]), expected=[np.int32([150000])])
    cases.add("ReduceMax", np.zeros((0, 2), np.int8), expected=[np.int8([[-128]])])
    cases.add("ReduceMin", np.array([True, False]), expected=[np.array([False])])
    cases.add("ReduceSum", np.float32(3), expected=[np.float32(3)])
    cases.check()


def test_arg_extremes_with_ties_and_nan():
    rng, cases = np.random.default_rng(0), Cases(13)
    for k in range(8):
        x = tied(
            rng, shape_of(rng, most=40 if k < 2 else 6), *[(np.float32, 0.1), (np.uint8,)][k % 2]
        )
        axis, keeps, last = axis_of(rng, x.ndim), int(rng.integers(2)), k // 2 % 2
        op_type = "ArgMax" if k < 4 else "ArgMin"
        cases.add(op_type, x, axis=axis, keepdims=keeps, select_last_index=last)
    cases.check()


def test_running_totals():
    rng, cases = np.random.default_rng(1), Cases(29)
    for k in range(8):
        x = tied(rng, shape_of(rng, least=int(k > 0)), np.float32 if k % 3 else np.int64)
        axis, op_type = np.int32(axis_of(rng, x.ndim)), "CumSum" if k < 4 else "CumProd"
        cases.add(op_type, x, axis, exclusive=k % 2, reverse=k // 2 % 2, constants=[1])
    cases.add("LogCumSumExp", np.float32([-np.inf, -np.inf, 500, 501, np.inf, np.inf, np.nan]))
    cases.check()


def test_einsum():
    cases = Cases(12)
    for equation, *shapes in [
        ("bij,bjk->bki", (2, 3, 4), (2, 4, 5)),
        ("ij,jk,kl,l->i", (2, 3), (3, 4), (4, 5), (5,)),
        ("...ij,...jk", (2, 1, 3, 4), (5, 4, 2)),
        ("iij, k -> jk", (3, 3, 2), (4,)),
        ("ab,cd->", (2, 3), (4, 2)),
        ("bA", (2, 3)),
        ("i...i", (3, 2, 3)),
        (",i->i", (), (3,)),
        ("ij,jk", (2, 0), (0, 3)),
    ]:
        inputs = [tied(np.random.default_rng(k), shape) for k, shape in enumerate(shapes)]
        cases.add("Einsum", *inputs, equation=equation, expected=[np.einsum(equation, *inputs)])
    cases.check()


def test_determinants():
    cases = Cases(22)
    swapped, singular = np.eye(3, dtype=np.float32)[[1, 0, 2]], np.float32([[0, 1], [0, 2]])
    for x in (floats(2, 3, 9, 9), floats(1, 1), floats(2, 0, 0), swapped, singular):
        cases.add("Det", x, expected=[np.linalg.det(x.astype(np.float64)).astype(np.float32)])
    cases.check()


X = floats(2, 3)


@pytest.mark.parametrize(
    ("message", "op_type", "inputs", "attributes"),
    [
        ("axis 2 is out of range", "ReduceSum", [X, ints(2)], {}),
        ("axis -1 repeats", "ReduceSum", [X, ints(1, -1)], {}),
        ("its axis is empty", "ArgMax", [floats(0, 2)], {}),
        ("axis -3 is out of range", "CumSum", [X, np.int64(-3)], {}),
        ("the rows and columns differ", "Det", [X], {}),
        ("the sizes of j differ", "Einsum", [X, X], {"equation": "ij,jk"}),
        ("does not fit an input of rank 2", "Einsum", [X], {"equation": "ijk"}),
        ("has one that no input has", "Einsum", [X], {"equation": "ij->k"}),
        ("at most one ellipsis", "Einsum", [X], {"equation": "i.j"}),
    ],
)
def test_refusals(message, op_type, inputs, attributes):
    with refused(message):
        run(*node_model(op_type, *inputs, **attributes))
