"""Ordinary uses of each family of ONNX's operators, outside the products and convolutions.

In a shape, a size with a `?` is the one that a model with symbolic dimensions would leave open.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.engines import Arrays

Fill = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]


@dataclass(frozen=True)
class Input:
    shape: str
    fill: Fill

    def array(self, random: np.random.Generator) -> np.ndarray:
        return np.asarray(self.fill(random, tuple(int(x.strip("?")) for x in self.shape.split())))

    def dims(self, symbolic: bool) -> list[int | str]:
        sizes = [(x.strip("?"), symbolic and "?" in x) for x in self.shape.split()]
        return [f"n{size}" if is_open else int(size) for size, is_open in sizes]


@dataclass(frozen=True)
class Case:
    name: str
    nodes: list[onnx.NodeProto]
    operands: tuple[Any, ...]  # an `Input`, a constant, or None for one that is left out

    def build(self, symbolic: bool) -> tuple[onnx.ModelProto, Arrays]:
        random, feeds = np.random.default_rng(0), {}
        graph = helper.make_graph(self.nodes, "case", [], [])
        graph.output.extend(map(helper.make_empty_tensor_value_info, self.nodes[-1].output))
        for number, x in enumerate(self.operands):
            name = f"x{number}"
            if isinstance(x, Input):
                feeds[name] = x.array(random)
                type_ = helper.np_dtype_to_tensor_dtype(feeds[name].dtype)
                graph.input.append(helper.make_tensor_value_info(name, type_, x.dims(symbolic)))
            elif x is not None:
                graph.initializer.append(numpy_helper.from_array(np.asarray(x), name))
        opsets = [helper.make_opsetid("", 21)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets), feeds


def real(shape: str, low: float = -3, high: float = 3, dtype: type = np.float32) -> Input:
    return Input(shape, lambda random, size: random.uniform(low, high, size).astype(dtype))


def whole(shape: str, limit: int, dtype: type = np.int64, low: int = 0) -> Input:
    return Input(shape, lambda random, size: random.integers(low, limit, size).astype(dtype))


def flags(shape: str, share: float = 0.5) -> Input:
    return Input(shape, lambda random, size: random.random(size) < share)


def shuffled(shape: str) -> Input:
    """Indices of which none repeats along the last axis that has several."""

    def fill(random: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        return random.random(size).argsort(max(k for k, n in enumerate(size) if n > 1))

    return Input(shape, fill)


def boxes(shape: str, side: int) -> Input:
    def fill(random: np.random.Generator, size: tuple[int, ...]) -> np.ndarray:
        corners = random.uniform(0, 0.8 * side, (*size[:-1], 2))
        ends = corners + random.uniform(0.05 * side, 0.2 * side, corners.shape)
        return np.concatenate([corners, ends], -1).astype(np.float32)

    return Input(shape, fill)


def weight(*shape: int, low: float = -0.1) -> np.ndarray:
    return np.random.default_rng(1).uniform(low, low + 0.2, shape).astype(np.float32)


def case(name: str, *operands: Any, outputs: int = 1, **attributes: Any) -> Case:
    """The first word of the name is the operator."""
    inputs = ["" if x is None else f"x{number}" for number, x in enumerate(operands)]
    results = [f"y{number}" for number in range(outputs)]
    return Case(name, [helper.make_node(name.split()[0], inputs, results, **attributes)], operands)


MATRIX, IMAGE, TOKENS = "400? 900?", "1 48 120? 120?", "2 300? 512"
f32 = np.float32


def _elementwise() -> Iterator[Case]:
    ranges = {
        "Exp Sin Cos Tan Atan Sinh Cosh Asinh Tanh Erf Abs Floor Round Sign": (-3, 3),
        "Relu Sigmoid Softplus Softsign Elu Selu HardSwish Mish Gelu IsNaN": (-3, 3),
        "Log Sqrt Reciprocal Acosh": (1, 50),
        "Asin Acos Atanh": (-0.99, 0.99),
    }
    for names, limits in ranges.items():
        yield from (case(name, real(MATRIX, *limits)) for name in names.split())
    for name in "Exp", "Log", "Sin", "Cos", "Tanh", "Sigmoid", "Sqrt":
        yield case(f"{name} float64", real(MATRIX, 0.1, 5, np.float64))
    yield case("Sin of large angles", real(MATRIX, -3e4, 3e4))
    yield from (case(name, real(MATRIX), real(MATRIX)) for name in ("Add", "Div", "Max", "Less"))
    yield case("Div int32", whole(MATRIX, 9999, np.int32), whole(MATRIX, 99, np.int32, 1))
    yield case("Mul by a column", real(MATRIX), real("400? 1"))
    yield case("Sub from pixels", real("1 400? 500? 3"), weight(3))
    yield case("Div int64", whole(MATRIX, 10**6), whole(MATRIX, 100, low=1))
    yield case("Mod int32", whole(MATRIX, 10**6, np.int32), np.int32(7))
    yield case("Mod float32", real(MATRIX), real(MATRIX, 0.5, 1), fmod=1)
    yield case("Pow", real(MATRIX, 0.1, 9), real(MATRIX))
    yield case("Pow float64", real(MATRIX, 0.1, 9, np.float64), real(MATRIX, dtype=np.float64))
    yield case("Pow by 2.2", real(MATRIX, 0, 1), f32(2.2))
    yield case("Pow by an input of 3", real(MATRIX), real("", 3, 3))
    yield case("Where", flags(MATRIX), real(MATRIX), real(MATRIX))
    yield case("And", flags(MATRIX), flags(MATRIX))
    yield case("Clip", real(MATRIX), f32(0), f32(1))
    yield case("PRelu", real(IMAGE), weight(48, 1, 1))
    yield case("Sum of 12", *[real("200? 300?")] * 12)
    for name in "float16", "bool", "int32", "int64", "uint8", "float64":
        to = helper.np_dtype_to_tensor_dtype(np.dtype(name))
        yield case(f"Cast to {name}", real(MATRIX, 0, 200), to=to)
        yield case(f"Cast from {name}", real(MATRIX, 0, 200, np.dtype(name).type), to=1)
    yield case("QuantizeLinear", real(MATRIX), f32(0.03), np.uint8(128))
    yield case("DequantizeLinear", whole(MATRIX, 256, np.uint8), f32(0.03), np.uint8(128))
    yield case("DynamicQuantizeLinear", real(MATRIX), outputs=3)


def _movement() -> Iterator[Case]:
    yield case("Concat of channels", *[real(IMAGE)] * 3, axis=1)
    yield case("Concat of 40 rows", *[real("200? 80?")] * 40, axis=1)
    yield case("Concat of 200 features", *[real("1000? 1")] * 200, axis=1)
    yield case("Concat onto a cache", real("1 8 900? 64"), real("1 8 3? 64"), axis=2)
    yield case("Split", real("2 300? 1536"), axis=2, num_outputs=3, outputs=3)
    yield case("Slice a crop", real(IMAGE), [8, 8], [-8, -8], [2, 3])
    yield case("Slice every other", real(IMAGE), [0, 1], [999, 999], [2, 3], [2, 2])
    yield case("Slice backwards", real(MATRIX), [-1], [-9999], [1], [-1])
    for mode in "constant", "reflect", "edge", "wrap":
        yield case(f"Pad {mode}", real(IMAGE), [0, 0, 3, 3, 0, 0, 3, 3], mode=mode)
    yield case("Pad a signal", real("1 1 300000?"), [0, 0, 256, 0, 0, 256], mode="reflect")
    yield case("Tile", real("50? 120?"), [6, 20])
    yield case("Pad of pixels", real("1 300? 300? 3"), [0, 10, 10, 0] * 2)
    yield case("Expand", real("2 1 300? 64"), [1, 12, 1, 1])
    yield case("Transpose a matrix", real(MATRIX))
    yield case("Transpose heads", real("2 300? 8 64"), perm=[0, 2, 1, 3])
    yield case("Transpose pixels in", real("1 400? 500? 3"), perm=[0, 3, 1, 2])
    yield case("Transpose pixels out", real("1 3 400? 500?"), perm=[0, 2, 3, 1])
    yield case("Transpose bytes", whole("1 400? 500? 3", 256, np.uint8), perm=[0, 3, 1, 2])
    yield case("DepthToSpace", real(IMAGE), blocksize=2, mode="CRD")
    yield case("SpaceToDepth", real(IMAGE), blocksize=2)
    yield case("Trilu", real(MATRIX))
    yield case("ReverseSequence", real("300? 4 256"), whole("4", 300, low=1))
    yield case("Gather rows", weight(5000, 256), whole("2 600?", 5000))
    yield case("Gather columns", real(MATRIX), whole("500?", 900), axis=1)
    yield case("GatherElements", real(MATRIX), whole(MATRIX, 900), axis=1)
    yield case("GatherND", real("100? 100? 32"), whole("8000? 2", 100))
    yield case("ScatterElements", real(MATRIX), shuffled(MATRIX), real(MATRIX), axis=1)
    yield case("ScatterND", real("4000? 64"), shuffled("2000? 1"), real("2000? 64"))
    yield case("OneHot", whole("2000?", 200), 200, f32([0, 1]))
    yield case("Compress", real(MATRIX), flags("400?"), axis=0)
    yield case("NonZero", flags(MATRIX, 0.05))
    yield case("Col2Im of frames", real("1 512 300?"), [1, 38784], [1, 512], strides=[1, 128])
    yield case("Col2Im of patches", real("1 144 4096?"), [64, 64], [3, 3], pads=[1] * 4)


def _reductions() -> Iterator[Case]:
    for name in "ReduceSum", "ReduceMax", "ReduceL2", "ReduceLogSumExp":
        yield case(f"{name} of rows", real(MATRIX), [1])
        yield case(f"{name} of columns", real(MATRIX), [0])
    yield case("ReduceMean of all", real(MATRIX))
    yield case("ReduceMean of pixels", real("1 400? 500? 3"), [3])
    yield case("ReduceProd", real(MATRIX, 0.99, 1.01), [1])
    yield case("ArgMax of rows", real(MATRIX), axis=1)
    yield case("ArgMax of channels", real(IMAGE), axis=1)
    yield case("CumSum of rows", real(MATRIX), 1)
    yield case("CumSum of columns", real(MATRIX), 0)
    yield case("Softmax", real(MATRIX))
    yield case("Softmax of channels", real(IMAGE), axis=1)
    yield case("Softmax of 5", real("40000? 5"))
    yield case("LogSoftmax", real(MATRIX))
    yield case("ReduceMean of tokens", real("8? 128? 384"), [1])
    yield case("Hardmax", real(MATRIX))
    yield case("LayerNormalization", real(TOKENS), weight(512), weight(512))
    yield case("InstanceNormalization", real(IMAGE), weight(48), weight(48))
    yield case("BatchNormalization", real(IMAGE), *[weight(48, low=1)] * 4)
    yield case("LpNormalization", real(TOKENS))
    yield case("LRN", real(IMAGE), size=5)
    yield case("TopK 5 of a vocabulary", real("1? 100000"), [5], outputs=2)
    yield case("TopK 10 of rows", real(MATRIX), [10], outputs=2)
    yield case("TopK 300 of boxes", real("1 20000?"), [300], outputs=2)
    yield case("TopK 2 of experts", real("4000? 8"), [2], outputs=2)
    yield case("TopK of all", real("30? 2000?"), [2000], outputs=2)
    yield case("Unique", whole("50000?", 1000), outputs=4)
    yield case("Einsum of a diagonal", real("30? 100? 100?"), equation="bii->bi")
    yield case("Det", real("500? 8 8"))
    yield case("Gemm of one row", real("1? 384"), real("8000? 384"), transB=1)
    yield case("MatMul of small matrices", real("5000? 4 4"), real("5000? 4 4"))


def _images() -> Iterator[Case]:
    padded = {"kernel_shape": [3, 3], "pads": [1] * 4}
    for name in "MaxPool", "AveragePool":
        yield case(f"{name} 2x2", real(IMAGE), kernel_shape=[2, 2], strides=[2, 2])
        yield case(f"{name} 3x3", real(IMAGE), **padded)
        yield case(f"{name} 3x3 stride 2", real(IMAGE), strides=[2, 2], **padded)
        yield case(f"{name} of a signal", real("1 64 8000?"), kernel_shape=[4], strides=[4])
    yield case("MaxPool with indices", real(IMAGE), kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    yield case("MaxPool 3-D", real("1 16 20? 40? 40?"), kernel_shape=[2] * 3, strides=[2] * 3)
    yield case("LpPool", real(IMAGE), **padded)
    yield from (case(name, real(IMAGE)) for name in ("GlobalAveragePool", "GlobalMaxPool"))
    for mode in "nearest", "linear", "cubic":
        yield case(f"Resize {mode} up", real("1 24 60? 60?"), None, f32([1, 1, 2, 2]), mode=mode)
        photo = real("1 3 480? 640?")
        yield case(f"Resize {mode} down", photo, None, None, [1, 3, 224, 224], mode=mode)
    yield case(
        "Resize antialiased", photo, None, None, [1, 3, 224, 224], mode="linear", antialias=1
    )
    yield case("GridSample", real("1 16 80? 80?"), real("1 80? 80? 2", -1, 1))
    regions = real("1 64 50? 50?"), boxes("100? 4", 50), whole("100?", 1)
    yield case("RoiAlign", *regions, output_height=7, output_width=7, sampling_ratio=2)
    limits = [100], f32(0.5)
    scores = Input("1 60 6000?", lambda random, size: random.random(size, f32) ** 200)
    yield case("NonMaxSuppression of classes", boxes("1 6000? 4", 600), scores, *limits, f32(0.3))
    yield case("NonMaxSuppression of all", boxes("1 3000? 4", 600), real("1 1 3000?"), *limits)


def _signals() -> Iterator[Case]:
    yield case("DFT of frames", real("200? 512 1"), None, 1, onesided=1)
    yield case("DFT of a power of two", real("3 8192? 2"), None, 1)
    yield case("DFT of another length", real("6 1500? 1"), None, 1)
    yield case("DFT inverse", real("200? 512 2"), None, 1, inverse=1)
    yield case("STFT", real("1 32000? 1"), 160, np.hanning(400).astype(f32))
    for name, gates in ("LSTM", 4), ("GRU", 3), ("RNN", 1):
        weights = weight(1, gates * 128, 64), weight(1, gates * 128, 128)
        yield case(name, real("100? 1 64"), *weights, hidden_size=128)


def _loops() -> Iterator[Case]:
    row = "again = Identity(go)  step = Cast <to = 1> (i)  row = Mul(x1, step)"
    bodies = {
        "stacks its rows": f"""
            y = Loop (x0, "") <body = body (int64 i, bool go) => (bool again, float[?] row) {{
                {row}
            }}>""",
        "grows a sequence": f"""
            none = SequenceEmpty()
            all = Loop (x0, "", none) <body = body (int64 i, bool go, seq(float[?]) old)
                => (bool again, seq(float[?]) new) {{ {row}  new = SequenceInsert(old, row) }}>
            y = ConcatFromSequence <axis = 0, new_axis = 1> (all)""",
    }
    for name, text in bodies.items():
        nodes = list(onnx.parser.parse_graph(f"case () => () {{ {text} }}").node)
        yield Case(f"Loop that {name}", nodes, (whole("", 1001, low=1000), real("256?")))


CASES = (*_elementwise(), *_movement(), *_reductions(), *_images(), *_signals(), *_loops())
