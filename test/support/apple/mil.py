"""Interprets a Core ML package, with every operation's result rounded to float16."""

import math
from pathlib import Path

import coremltools
import numpy as np
from coremltools.converters.mil.frontend.milproto.load import load


def load_package(path):
    """Its main function. coremltools infers each operation's type, and holds it to the file's."""
    package = coremltools.libmodelpackage.ModelPackage(str(path))
    weights = package.findItemByNameAuthor("weights", "com.apple.CoreML").path()
    specification = coremltools.proto.Model_pb2.Model.FromString(
        Path(package.getRootModel().path()).read_bytes()
    )
    function = load(specification, specification.specificationVersion, weights).functions["main"]
    described = specification.description
    for features, values in (
        (described.input, function.inputs.values()),
        (described.output, function.outputs),
    ):
        found = [(x.name, tuple(x.type.multiArrayType.shape)) for x in features]
        assert found == [(x.name, x.shape) for x in values]
    return function


def _windows(x, kernel, strides, pad, fill, dilations=None):
    """With the taps as the last axes."""
    x = np.pad(x, [(0, 0), (0, 0), *np.reshape(pad, (-1, 2))], constant_values=fill)
    dilations = [1] * len(kernel) if dilations is None else dilations
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    return windows[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def _conv(x, weight, strides, pad_type, pad, dilations, groups, bias=0):
    windows = _windows(x, weight.shape[2:], strides, pad, 0, dilations)
    summed = [1, *range(x.ndim, windows.ndim)], list(range(1, weight.ndim))
    parts = zip(np.split(windows, groups, 1), np.split(weight, groups))
    sums = np.concatenate([np.tensordot(*part, summed) for part in parts], -1)
    return np.moveaxis(sums + bias, -1, 1)


def _pool(combine, fill):
    def pool(
        x, kernel_sizes, strides, pad_type, pad, ceil_mode, exclude_padding_from_average=False
    ):
        assert pad_type == "custom" and not (ceil_mode or exclude_padding_from_average)
        windows = _windows(x, kernel_sizes, strides, pad, fill)
        return combine(windows, tuple(range(x.ndim, windows.ndim)))

    return pool


def _softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _layer_norm(x, axes, epsilon):
    mean, variance = (f(x, tuple(axes), keepdims=True) for f in (np.mean, np.var))
    return (x - mean) / np.sqrt(variance + epsilon)


def _erf(x):
    return np.frompyfunc(math.erf, 1, 1)(x).astype(np.float32)


def _gelu(x, mode):
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return x / 2 * (1 + (_erf(x / math.sqrt(2)) if mode == "EXACT" else np.tanh(inner)))


def _reducing(function):
    return lambda x, axes, keep_dims: function(x, tuple(axes), keepdims=bool(keep_dims))


_NUMPY = {"sub": "subtract", "mul": "multiply", "real_div": "divide", "pow": "power"}
_OPERATIONS = {
    "conv": _conv,
    "max_pool": _pool(np.max, -np.inf),
    "avg_pool": _pool(np.mean, 0),
    "softmax": _softmax,
    "layer_norm": _layer_norm,
    "gelu": _gelu,
    "erf": _erf,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "log": lambda x, epsilon: np.log(x + epsilon),
    "identity": lambda x: x,
    "cast": lambda x, dtype: np.float32(x),
    "select": lambda cond, a, b: np.where(cond, a, b),
    "linear": lambda x, weight, bias=0: x @ weight.T + bias,
    "matmul": lambda x, y, transpose_x, transpose_y: (
        x @ y if not (transpose_x or transpose_y) else None
    ),
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, perm: x.transpose(perm),
    "tile": lambda x, reps: np.tile(x, reps),
    "concat": lambda values, axis, interleave: np.concatenate(values, axis),
    "pad": lambda x, pad, mode, constant_val: np.pad(
        x, pad.reshape(-1, 2), mode, constant_values=constant_val
    ),
    "slice_by_index": lambda x, begin, end, stride: x[tuple(map(slice, begin, end, stride))],
    **{f"reduce_{name}": _reducing(getattr(np, name)) for name in ("sum", "mean", "max", "min")},
}


def interpret(function, inputs):
    known = {function.inputs[name]: array for name, array in inputs.items()}
    assert all(var.shape == array.shape for var, array in known.items())

    def value(var):
        if isinstance(var, tuple | list):
            return list(map(value, var))
        found = known.get(var, var.val)
        return np.float32(found) if getattr(found, "dtype", None) == np.float16 else found

    for op in (op for op in function.operations if op.op_type != "const"):
        arguments = {name: value(var) for name, var in op.inputs.items()}
        with np.errstate(all="ignore"):
            if op.op_type in _OPERATIONS:
                result = _OPERATIONS[op.op_type](**arguments)
            else:
                operands = (arguments[name] for name in "xy" if name in arguments)
                result = getattr(np, _NUMPY.get(op.op_type, op.op_type))(*operands)
            assert result.shape == op.outputs[0].shape, op
            known[op.outputs[0]] = result if result.dtype == bool else result.astype(np.float16)
    return {var.name: known[var] for var in function.outputs}


def multiply_adds(function):
    depths = {"conv": lambda op: math.prod(op.weight.shape[1:])}
    depths |= dict.fromkeys(("linear", "matmul"), lambda op: op.x.shape[-1])
    products = (op for op in function.operations if op.op_type in depths)
    return sum(math.prod(op.outputs[0].shape) * depths[op.op_type](op) for op in products)
