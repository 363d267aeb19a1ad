"""Seeded random graphs of ONNX operators, with awkward and symbolic shapes.

A step is proposed without much care, and kept if ONNX Runtime can run it at every size.
"""

import math
import random
import re
from dataclasses import dataclass, replace

import numpy as np
from onnxruntime.capi import onnxruntime_pybind11_state as ort
from support.kernel_cases import Case, Data, given, weight

SIZES = [1, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 17, 24, 31, 33, 48, 67]
# Every fourth graph has these too, which pass the thresholds for slicing, splitting and threads.
LARGE_SIZES = [64, 96, 130, 257, 1088, 1301]
_RUNS = 4  # of one library, at sizes that grow and shrink
# A quarter of the graphs get each of these among the elements of their first input.
NOT_FINITE = [(math.nan,), (math.inf,), (-math.inf,), (math.inf, -math.inf, math.nan)]
OUTLIERS = [(1e6,), (-1e4, 1e-9), (1e9, -1e3)]
# By seed. Vectors of these fill more or less than a register, where the cast joins its users.
OTHER_TYPES = {0: "float64", 6: "float64", 8: "bool", 14: "float64"}
_MAX_ELEMENTS, _MAX_WEIGHTS, _MAX_MAGNITUDE = 120_000, 1_000_000, 30
_REFUSALS = (ort.Fail, ort.InvalidArgument, ort.InvalidGraph, ort.RuntimeException)
_REFUSALS += (ort.NotImplemented,)


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple  # a dimension that differs between the runs is the tuple of its sizes

    @property
    def rank(self):
        return len(self.shape)

    def __str__(self):
        return self.name


class RandomGraph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.sizes = SIZES + 2 * LARGE_SIZES * (seed % 4 == 3)
        self.lines, self.tensors, self.symbols = [], {}, {}
        self.among = self.pick({1: NOT_FINITE, 2: OUTLIERS}.get(seed // 2 % 4, [()]))
        # Whether ONNX Runtime's maximum of several values sees a NaN depends on where it stands.
        self.is_finite = self.among not in NOT_FINITE
        # What its exponentials make of an infinity, 0 or nearly so, depends on the processor.
        self.has_infinity = any(map(math.isinf, self.among))
        self.values = [self.first_input()]
        first = self.values[0].name
        if dtype := OTHER_TYPES.get(seed % 16):
            self.tensors[first] = replace(self.tensors[first], dtype=np.dtype(dtype))
            self.values = [replace(self.values[0], name=self.node("Cast", first, to=1))]
        length = self.random.randint(4, 12)
        for _ in range(6 * length):
            if len(self.values) <= length:
                self.try_step()
        self.tensors[first] = replace(self.tensors[first], among=self.among)

    def case(self, outputs=None):
        if outputs is None:
            read = set(re.findall(r"(\w+)[,)]", " ".join(self.lines)))
            outputs = [x for x in self.values if x.name not in read or self.chance(0.08)]
        lines = self.lines + [f"y{k} = Identity({x})" for k, x in enumerate(outputs)]
        case = Case("\n".join(lines), **self.tensors)
        return case.at(**{n: sizes for sizes, n in self.symbols.items()}) if self.symbols else case

    def try_step(self):
        before = list(self.lines), dict(self.tensors), dict(self.symbols)
        x = self.values[-1] if self.chance(0.85) else self.pick(self.values)
        name = self.pick(self.STEPS)(self, x) if x.rank else self.unsqueeze(x)
        if name and (shape := self.shape_of(name)) is not None:
            self.values.append(Value(name, shape))
        else:
            self.lines, self.tensors, self.symbols = before

    def shape_of(self, name):
        case = self.case([name])
        if any(_elements(x, case.runs) > _MAX_WEIGHTS for x in self.tensors.values()):
            return None
        try:
            results = [case.expected(run)[0] for run in range(len(case.runs))]
        except _REFUSALS:
            return None
        is_modest = all(
            y.size <= _MAX_ELEMENTS and (abs(y) < _MAX_MAGNITUDE).all() for y in results
        )
        if is_modest and len({y.ndim for y in results}) == 1:
            return tuple(_dimension(sizes) for sizes in zip(*(y.shape for y in results)))
        return None

    def chance(self, probability):
        return self.random.random() < probability

    def axis(self, x):
        return self.random.randrange(x.rank)

    def node(self, op, *inputs, **attributes):
        listed = ", ".join(f"{k}={v!r}".replace("'", '"') for k, v in attributes.items())
        operands = ", ".join(
            str(x) if isinstance(x, Value | str) else self.tensor(x) for x in inputs
        )
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {op}{f'<{listed}>' if listed else ''}({operands})")
        return name

    def tensor(self, x):
        self.tensors[name := f"t{len(self.tensors)}"] = x
        return name

    def operand(self, shape, scale=1.0):
        """A new weight or input."""
        dims = [
            self.symbols.setdefault(d, f"n{len(self.symbols)}") if isinstance(d, tuple) else d
            for d in shape
        ]
        kind = weight if dims == list(shape) and self.chance(0.65) else given
        return kind(*dims, between=(-scale, scale))

    def first_input(self):
        is_symbolic, rank = self.chance(0.4), self.pick([1, 2, 2, 3, 3, 4, 4, 4, 4])
        while True:
            sizes = [
                [self.pick(self.sizes + [0, 0, 1] * self.chance(0.3)) for _ in range(_RUNS)]
                for _ in range(rank)
            ]
            shape = [_dimension(s) if is_symbolic and self.chance(0.5) else s[0] for s in sizes]
            if rank > 2 and self.chance(0.6):  # an image with enough channels for every fast path
                shape[:2] = (
                    self.pick([1, 1, 2, (1, 3, 0, 2), (2, 1, 3, 1)]),
                    self.pick([16, 17, 24, 32]),
                )
            if math.prod(map(_largest, shape)) <= _MAX_ELEMENTS // 4:
                return Value(self.tensor(given(*self.operand(shape).shape)), tuple(shape))

    def activation(self, x):
        op = self.pick(["Relu", "Neg", "Abs", "Tanh", "Sigmoid", "Gelu"])
        return None if op == "Gelu" and self.has_infinity else self.node(op, x)

    def arithmetic(self, x):
        shape = [self.pick([d, d, 1]) for d in x.shape[self.pick([0, 0, self.axis(x)]) :]]
        operands = self.random.sample([x, self.operand(shape)], 2)
        return self.node(self.pick(["Add", "Sub", "Mul", "Max"]), *operands)

    def divide(self, x):
        return self.node("Div", x, self.pick([1.41, 3.0, 8.0]))

    def diamond(self, x):
        return self.node(self.pick(["Add", "Sub", "Mul", "Min"]), x, self.pick(self.values))

    def where(self, x):
        shape = self.operand([self.pick([d, 1]) for d in x.shape]).shape
        return self.node("Where", given(*shape, dtype="bool"), x, self.pick(self.values))

    def transpose(self, x):
        return self.node("Transpose", x, perm=self.random.sample(range(x.rank), x.rank))

    def reshape(self, x):
        kept, factors = self.axis(x), [self.pick([1, 2, 3, 4, 8]) for _ in range(self.pick([0, 1]))]
        if all(isinstance(d, int) for d in x.shape) and self.chance(0.5):
            return self.node("Reshape", x, [*x.shape[:kept], -1, *factors, *x.shape[kept + 2 :]])
        return self.node(
            "Reshape", x, [0] * kept + self.random.sample([-1, *factors], len(factors) + 1)
        )

    def unsqueeze(self, x):
        return self.node("Unsqueeze", x, [self.random.randint(0, x.rank)])

    def expand(self, x):
        return self.node("Expand", x, [self.pick(self.sizes) if d == 1 else 1 for d in x.shape])

    def slice(self, x):
        start, end, step = self.pick(
            [(1, 99, 1), (0, -1, 1), (0, 99, 2), (-1, -99, -1), (2, 19, 3)]
        )
        return self.node("Slice", x, [start], [end], [self.axis(x)], [step])

    def concat(self, x):
        axis = self.axis(x)
        new = self.operand([*x.shape[:axis], self.pick(self.sizes), *x.shape[axis + 1 :]])
        # ONNX Runtime lets an empty operand have any shape, which ONNX does not.
        rest = [d for d in range(x.rank) if d != axis]
        fitting = [
            y
            for y in self.values
            if y.rank == x.rank and all(y.shape[d] == x.shape[d] for d in rest)
        ]
        other = self.pick([new, self.pick(fitting)])
        return self.node("Concat", *self.random.sample([x, other], 2), axis=axis)

    def pad(self, x):
        pads = [self.pick([0, 0, 1, 2]) for _ in range(2 * x.rank)]
        mode = self.pick(["constant", "constant", "edge"])
        return self.node("Pad", x, pads, self.pick([0.0, 0.0, 1.5]), mode=mode)

    def gather(self, x):
        axis, shape = self.axis(x), self.pick([(), (self.pick(self.sizes),), (2, 3)])
        if least := np.min(x.shape[axis]).item():
            indices = self.pick([given, weight])(*shape, dtype="int64", between=(-least, least))
            return self.node("Gather", x, indices, axis=axis)
        return None

    def reduce(self, x):
        axes = sorted({self.axis(x) for _ in range(self.pick([1, 1, 2]))})
        op = self.pick(["ReduceSum", "ReduceMean", *["ReduceMax"] * self.is_finite])
        return self.node(op, x, axes, keepdims=self.pick([0, 1, 1])) if _is_filled(x) else None

    def softmax(self, x):
        axis = self.pick([-1, self.axis(x)])
        return None if self.has_infinity else self.node("Softmax", x, axis=axis)

    def norm(self, x):
        axis = self.pick([x.rank - 1, self.axis(x)])
        scale = self.operand(x.shape[axis:])
        return self.node("LayerNormalization", x, scale, axis=axis, epsilon=0.125)

    def group_norm(self, x):
        if x.rank < 3 or isinstance(channels := x.shape[1], tuple) or not _is_filled(x):
            return None
        groups = self.pick([channels, math.gcd(channels, 8), 1])
        scale, shift = self.operand([channels]), self.operand([channels])
        return self.node("GroupNormalization", x, scale, shift, num_groups=groups, epsilon=0.125)

    def matmul(self, x):
        if not _is_filled(x):  # ONNX Runtime leaves some sums of nothing unwritten
            return None
        batch = list(self.pick([(), (), x.shape[:-2], x.shape[1:-2]]))
        if x.rank > 1 and self.chance(0.25):
            shape = [*batch, self.pick(self.sizes), x.shape[-2]]
            return self.node("MatMul", self.operand(shape, _scale(x.shape[-2])), x)
        shape = [*batch, x.shape[-1], self.pick(self.sizes)]
        return self.node("MatMul", x, self.operand(shape, _scale(x.shape[-1])))

    def product_of_values(self, x):
        other = self.pick(self.values)
        if other.rank < 2 or not (_is_filled(x) and _is_filled(other)):
            return None
        if other.shape[-2] != x.shape[-1]:
            order = [*range(other.rank - 2), other.rank - 1, other.rank - 2]
            other = self.node("Transpose", other, perm=order)
        return self.node("Mul", self.node("MatMul", x, other), _scale(x.shape[-1]))

    def attention(self, x):
        if x.rank < 2 or not _is_filled(x) or self.has_infinity:
            return None
        alike = [other for other in self.values if other.shape == x.shape]
        order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        scores = self.node("MatMul", x, self.node("Transpose", self.pick(alike), perm=order))
        scores = self.node("Mul", scores, _scale(x.shape[-1]) / 8)
        return self.node("MatMul", self.node("Softmax", scores), self.pick(alike))

    def same_conv(self, x):
        """The kind that residual networks are made of, and that Winograd's algorithm suits."""
        if x.rank not in (3, 4) or isinstance(x.shape[1], tuple) or not _has_images(x):
            return None
        channels, taps = x.shape[1], self.pick([1, 3, 3, 5])
        group = self.pick([1, 1, channels])
        shape = [channels, channels // group, *[taps] * (x.rank - 2)]
        w = weight(*shape, between=(-_scale(math.prod(shape[1:])), _scale(math.prod(shape[1:]))))
        return self.node("Conv", x, w, group=group, pads=[taps // 2] * 2 * (x.rank - 2))

    def window(self, x, dilations):
        """Attributes for a window that fits in the padded input at every size."""
        spatial = x.shape[2:]
        kernel = [self.pick([1, 2, 3, 3, 5]) for _ in spatial]
        pads = [self.pick([0, k // 2, k // 2, k - 1]) for k in kernel * 2]
        steps = [self.pick(dilations) for _ in spatial]
        for size, k, step, before, after in zip(spatial, kernel, steps, pads, pads[len(kernel) :]):
            if np.min(size) + before + after <= (k - 1) * step:
                return None
        strides = [self.pick([1, 1, 2, 3]) for _ in spatial]
        return {"kernel_shape": kernel, "pads": pads, "strides": strides, "dilations": steps}

    def conv(self, x):
        if not (3 <= x.rank <= 5 and _has_images(x) and (window := self.window(x, [1, 1, 1, 2]))):
            return None
        if isinstance(channels := x.shape[1], tuple):
            return None
        group = self.pick([1, 1, channels, math.gcd(channels, 6)])
        filters = group * self.pick(self.sizes if group == 1 else [1, 1, 2, 5])
        shape = [filters, channels // group, *window["kernel_shape"]]
        w, bias = self.operand(shape, _scale(math.prod(shape[1:]))), self.operand([filters])
        return self.node("Conv", x, w, *[bias] * self.chance(0.5), group=group, **window)

    def conv_transpose(self, x):
        if x.rank not in (3, 4) or isinstance(channels := x.shape[1], tuple) or not _is_filled(x):
            return None
        taps, stride, pad = self.pick([(2, 2, 0), (4, 2, 1), (3, 2, 1), (3, 1, 1), (1, 2, 0)])
        rank = x.rank - 2
        w = self.operand([channels, self.pick(SIZES), *[taps] * rank], _scale(channels * taps))
        return self.node("ConvTranspose", x, w, strides=[stride] * rank, pads=[pad] * 2 * rank)

    def resize(self, x):
        if x.rank != 4 or not _is_filled(x):
            return None
        scales = np.float32([1, 1, 2, self.pick([1, 2, 4])])
        mode = self.pick(["nearest", "linear"])
        # ONNX Runtime adds 0 times a neighbour at the edges, and on an axis that keeps its size.
        return self.node("Resize", x, '""', scales, mode=mode if self.is_finite else "nearest")

    def pool(self, x):
        if 3 <= x.rank <= 5 and _is_filled(x) and (window := self.window(x, [1])):
            return self.node(self.pick(["AveragePool", *["MaxPool"] * self.is_finite]), x, **window)
        return None

    STEPS = (activation, arithmetic, diamond, transpose, reshape, matmul, conv) * 3
    STEPS += (reduce, softmax, product_of_values, concat, pool, same_conv) * 2
    STEPS += (where, unsqueeze, expand, slice, pad, gather, norm, attention)
    STEPS += (divide, group_norm, conv_transpose, resize)


def _dimension(sizes):
    return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)


def _elements(x, runs):
    shape = x.shape if isinstance(x, Data) else ()
    return max(math.prod(sizes.get(dim, dim) for dim in shape) for sizes in runs)


def _largest(dim):
    return max(np.max(dim).item(), 1)


def _scale(depth):
    return _largest(depth) ** -0.5


def _has_images(x):
    """Whether nothing but the batch may be empty."""
    return all(np.min(dim) for dim in x.shape[1:])


def _is_filled(x):
    return all(np.min(dim) for dim in x.shape)
