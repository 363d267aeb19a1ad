"""The matrix products and convolutions of the sweep, each as a model of one node."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.engines import Arrays

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Case:
    name: str
    operator: str
    left: Shape
    right: Shape
    flops: int  # of the textbook algorithm
    computed: bool = False  # whether the right operand is an input, and not a weight
    attributes: dict[str, Any] = field(default_factory=dict)

    def build(self) -> tuple[onnx.ModelProto, Arrays]:
        random = np.random.default_rng(0)
        inputs = {
            name: random.standard_normal(shape, np.float32)
            for name, shape in (("left", self.left), ("right", self.right))
        }
        weights = [] if self.computed else [numpy_helper.from_array(inputs.pop("right"), "right")]
        graph = helper.make_graph(
            [helper.make_node(self.operator, ["left", "right"], ["result"], **self.attributes)],
            "case",
            [_tensor(name, array.shape) for name, array in inputs.items()],
            [_tensor("result", None)],
            weights,
        )
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
        return onnx.shape_inference.infer_shapes(model), inputs


def _tensor(name: str, shape: Shape | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def _spelt(*sizes: int) -> str:
    return "x".join(map(str, sizes))


def matmul(m: int, k: int, n: int, batch: Shape = (), computed: bool = False) -> Case:
    name = f"matmul {_spelt(*batch, m, k, n)}{' computed' * computed}"
    flops = 2 * math.prod(batch) * m * k * n
    return Case(name, "MatMul", (*batch, m, k), (*batch, k, n), flops, computed)


def conv(
    image: Shape, filters: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> Case:
    """`image` is batch, channels and extents. It is padded, unless the windows are patches."""
    batch, channels, *extents = image
    rank, pad = len(extents), 0 if size == stride else dilation * (size - 1) // 2
    weights = (filters, channels // groups, *[size] * rank)
    positions = [(n + 2 * pad - dilation * (size - 1) - 1) // stride + 1 for n in extents]
    kind = "conv" if groups == 1 else "depthwise" if groups == channels else f"grouped/{groups}"
    name = f"{kind} {_spelt(*image)} to {filters}, {_spelt(*weights[2:])}"
    name += f" stride {stride}" * (stride > 1) + f" dilated {dilation}" * (dilation > 1)
    attributes = {
        "strides": [stride] * rank,
        "pads": [pad] * 2 * rank,
        "dilations": [dilation] * rank,
        "group": groups,
    }
    flops = 2 * batch * math.prod(positions) * math.prod(weights)
    return Case(name, "Conv", image, weights, flops, attributes=attributes)


def transposed(image: Shape, filters: int, size: int, stride: int) -> Case:
    window = [size] * (rank := len(image) - 2)
    name = f"transposed {_spelt(*image)} to {filters}, {_spelt(*window)} stride {stride}"
    attributes = {"strides": [stride] * rank, "pads": [(size - stride) // 2] * 2 * rank}
    flops = 2 * math.prod(image) * filters * math.prod(window)
    return Case(
        name, "ConvTranspose", image, (image[1], filters, *window), flops, False, attributes
    )


CASES = (
    matmul(64, 64, 64),
    matmul(256, 256, 256),
    matmul(1024, 1024, 1024),
    matmul(1024, 1024, 1024, computed=True),
    matmul(4096, 4096, 4096),
    matmul(4096, 4096, 4096, computed=True),
    matmul(128, 384, 1536),
    matmul(197, 3072, 768),
    matmul(127, 253, 509),
    matmul(333, 777, 101, computed=True),
    matmul(2000, 17, 999),
    matmul(31, 8191, 33),
    matmul(4096, 512, 3),
    matmul(1, 768, 768),
    matmul(1, 4096, 4096),
    matmul(1, 1021, 2039, computed=True),
    matmul(3, 2048, 1000),
    matmul(2048, 2048, 1, computed=True),
    matmul(197, 64, 197, batch=(12,), computed=True),
    matmul(1, 300, 64, batch=(16,), computed=True),
    conv((1, 3, 224, 224), 64, 7, stride=2),
    conv((1, 3, 224, 224), 768, 16, stride=16),
    conv((1, 64, 56, 56), 64, 3),
    conv((1, 512, 7, 7), 512, 3),
    conv((1, 128, 56, 56), 128, 3, stride=2),
    conv((1, 256, 56, 56), 64, 1),
    conv((1, 1024, 14, 14), 256, 1),
    conv((8, 32, 28, 28), 32, 3),
    conv((1, 37, 45, 53), 59, 3),
    conv((1, 24, 33, 33), 40, 5),
    conv((1, 128, 33, 33), 128, 3, dilation=4),
    conv((1, 32, 128, 128), 3, 3),
    conv((1, 144, 56, 56), 144, 3, groups=144),
    conv((1, 96, 112, 112), 96, 3, stride=2, groups=96),
    conv((1, 384, 14, 14), 384, 7, groups=384),
    conv((1, 128, 56, 56), 128, 3, groups=32),
    conv((1, 256, 28, 28), 256, 3, groups=4),
    conv((1, 80, 3000), 384, 3),
    conv((1, 1, 16000), 512, 10, stride=5),
    conv((1, 256, 501), 256, 31, groups=256),
    conv((1, 16, 12, 28, 28), 32, 3),
    transposed((1, 128, 28, 28), 64, 2, 2),
    transposed((1, 64, 32, 32), 32, 4, 2),
    transposed((1, 256, 200), 128, 16, 8),
)
