"""For each function of Inputs/kernels.mlir: its arguments, and what it should leave in them."""

import math
import re
from pathlib import Path

import numpy as np

KERNELS = Path(__file__).with_name("Inputs") / "kernels.mlir"
EXAMPLES = Path(__file__).parents[2] / "examples" / "air"
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def numbers(*shape):
    return np.random.default_rng(shape).integers(-1000, 1000, shape, np.int32)


@case
def strided():
    x = numbers(64, 48)
    return {"x": x, "y": numbers(16, 24)}, {"y": x[3:51:2, 1::3].T}


@case
def patterns():
    x, m = numbers(700), numbers(8, 8)
    given = {"x": x, "m": m, "reversed": 0 * x, "inner": numbers(3, 2), "blocks": numbers(16)}
    return given, {"reversed": x[::-1], "inner": m[1:7:2, 2::3], "blocks": m[:4, 4:].ravel()}


@case
def tree():
    x = numbers(3, 128)
    return {"x": x, "y": numbers(3)}, {"y": x.sum(1)}


@case
def herds():
    x = numbers(128)
    y = np.concatenate([8 * np.roll(x[::-1][:40], -3), x[::-1][40:]])
    return {"x": x, "turns": np.array([3]), "y": 0 * x}, {"y": y}


@case
def once():
    return {"counter": np.int32([11, 100]), "y": numbers(96)}, {
        "counter": [16, 115],
        "y": [11] * 96,
    }


@case
def by_hand():
    x = numbers(64)
    return {"x": x, "y": 0 * x}, {"y": x[::-1]}


@case
def grid():
    y = np.arange(144).reshape(2, 3, 2, 2, 3, 2)
    return {"y": 0 * y}, {"y": y}


@case
def lanes():
    x, wide, lane = numbers(3, 64), numbers(3, 64) / 7, np.arange(64)
    y = [
        x[:, ::-1],
        x[:, lane ^ 37],
        x[:, [37] * 64],
        x[:, np.where(lane < 3, lane, lane - 3)],
        np.where(lane % 16 < 13, np.roll(x, -3, 1), -1),
        x.sum(1, keepdims=True).repeat(64, 1),
    ]
    largest = wide.reshape(3, 8, 4, 2).max(2, keepdims=True).repeat(4, 2).reshape(3, 64)
    return {"x": x, "wide": wide, "y": numbers(6, 3, 64)}, {"y": y, "wide": largest}


@case
def launch():
    x = numbers(2, 100)
    y = np.stack([x.sum(1), np.bitwise_xor.reduce(x, 1)])[..., None].repeat(100, 2)
    return {"x": x, "y": numbers(2, 2, 100)}, {"y": y}


@case
def mirror():
    x = numbers(2, 70).astype(np.float32)
    given = {"x": x.ravel(), "by": np.float32(3), "threads": np.int64(70)}
    return given, {"x": 3 * x[:, ::-1].ravel() + 2}


@case
def functions():
    x = np.linspace(0.01, 9, 64, dtype=np.float32)
    exact = x.astype(np.float64)
    y = [np.exp(exact), np.log(exact), np.tanh(exact), list(map(math.erf, exact)), exact**-0.5]
    return {"x": x, "y": np.zeros((5, 64), np.float32)}, {"y": y}


@case
def host():
    x, both = numbers(4), np.int32([1, 2, 3, 4])
    return {"x": x, "y": 0 * x, "both": both}, {
        "y": x + np.int32([8, 27, 307, 4007]),
        "both": [8, 9, 0, 11],
    }


@case
def mixed():
    given = {"sums": np.int64([5, 5, 5]), "lanes": np.zeros((3, 64), np.int64)}
    expected = {"sums": [5, 6, 7], "lanes": np.add.outer(range(3), range(64)), "count": [200]}
    return given | {"count": np.int32([0])}, expected


@case
def shapes():
    return {"y": np.zeros((2, 4), np.int64)}, {"y": [[0, 1, 2, 99], [10, 11, 12, 99]]}


def program(names=CASES):
    """The kernels, and an entry whose arguments are named `<case>.<argument>`."""
    text, parameters, calls = KERNELS.read_text(), [], []
    if "mirror" not in names:
        text = re.sub(r"(?ms)^(gpu.module|func.func private @mirror).*?^}", "", text)
    for name in names:
        declared = re.search(rf"func.func private @{name}\((.*?)\) {{", text, re.DOTALL)[1]
        arguments, types = zip(*re.findall(r"%(\w+): ([^,\s]+)", declared))
        values = [f"%{name}.{each}" for each in arguments]
        parameters += [f'{x}: {t} {{occ.name = "{x[1:]}"}}' for x, t in zip(values, types)]
        calls.append(f"call @{name}({', '.join(values)}) : ({', '.join(types)}) -> ()")
    main = "\n".join([f"func.func @main({', '.join(parameters)}) {{", *calls, "return }"])
    return f"module attributes {{gpu.container_module}} {{ {text}{main} }}"


def inputs(names=CASES):
    return {f"{name}.{key}": x for name in names for key, x in CASES[name]()[0].items()}


def check(name, outputs):
    expected = {f"{name}.{key}": np.asarray(x) for key, x in CASES[name]()[1].items()}
    assert {key for key in outputs if key.startswith(f"{name}.")} == set(expected)
    for key, values in expected.items():
        tolerance = 4 * 2.0**-23 if name == "functions" else 0
        np.testing.assert_allclose(outputs[key], values, rtol=tolerance, err_msg=key)


def matmul(style, size):
    return (EXAMPLES / f"matmul_{style}.mlir").read_text().replace("4096", str(size))
