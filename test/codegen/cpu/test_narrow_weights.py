"""Narrow weights stay narrow, and give what their decoded values would."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from support.machines import HOST, machine_for
from support.onnx_models import floats

import occ
from occ.ops.block_formats import GGUF

ROWS = 0, 1, 5, 23
CPUS = "host", "haswell", "x86-64-v2", "x86-64-v4", "neoverse-n1", "neoverse-n2", "neoverse-v1"
on_each_cpu = pytest.mark.parametrize("cpu", CPUS)


def machine(cpu, **options):
    return replace(HOST if cpu == "host" else machine_for(cpu), **options)


def codes(dtype, *shape, seed=0):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


class Net:
    """Products of inputs [rows, depth] and weights, each with the matrix that it stands for."""

    def __init__(self, opset=23):
        self.nodes, self.weights, self.matrices, self.opset = [], [], {}, opset

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def node(self, op, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def product(self, matrix, weights):
        self.matrices[self.node("MatMul", f"x{len(matrix)}", weights)] = np.float64(matrix)

    def n_bits(self, depth, columns, bits=4, block=32, zeros=None, **attributes):
        count, each, seed = -(-depth // block), 8 // bits, len(self.nodes)

        def packed(x):
            x = np.pad(x, [(0, 0), (0, -x.shape[1] % each)]).reshape(columns, -1, each)
            return (x << np.arange(0, 8, bits)).sum(-1).astype(np.uint8)

        steps = codes(np.uint8, columns, count * block, seed=seed) >> 8 - bits
        scales, middle = floats(columns, count, seed=seed), 2 ** (bits - 1)
        operands = [packed(steps).reshape(columns, count, -1), scales]
        if zeros:
            middle = codes(np.uint8, columns, count, seed=seed + 1) >> 8 - bits
            middle = middle if zeros == "packed" else np.float32(middle + 0.25)
            operands.append(packed(middle) if zeros == "packed" else middle)
            middle = np.float64(middle).repeat(block, 1)
        matrix = ((steps - np.float64(middle)) * scales.repeat(block, 1)).T[:depth]
        sizes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        name = self.node(
            "MatMulNBits", f"x{depth}", *operands, domain="com.microsoft", **sizes, **attributes
        )
        self.matrices[name] = matrix
        return name

    def gguf(self, name, depth=512, columns=19):
        format, rng = GGUF[name], np.random.default_rng(0)
        node = {"format": f"gguf:{name}", "output_dtype": TensorProto.FLOAT}

        def decoded(data):
            shape = [len(data), format.elements]
            single = helper.make_node("DequantizePacked", ["x"], ["y"], shape=shape, **node)
            return ReferenceEvaluator(single, opsets={"": 29}).run(None, {"x": data.ravel()})[0]

        # Random bytes, less the blocks whose scales are extreme.
        count = depth * columns // format.elements
        data = rng.integers(0, 256, (30 * count, format.nbytes), np.uint8)
        with np.errstate(all="ignore"):
            sizes = abs(decoded(data)).max(1)
        data = data[(sizes > 1e-2) & (sizes < 1e3)][:count]
        rows = self.node("DequantizePacked", data.ravel(), shape=[columns, depth], **node)
        self.product(decoded(data).reshape(columns, depth).T, self.node("Transpose", rows))

    def model(self, rows="rows", inputs=(), outputs=()):
        depths = sorted({len(matrix) for matrix in self.matrices.values()})
        infos = [helper.make_tensor_value_info(f"x{n}", 1, [rows, n]) for n in depths]
        results = [onnx.ValueInfoProto(name=name) for name in (*self.matrices, *outputs)]
        graph = helper.make_graph(self.nodes, "net", [*infos, *inputs], results, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=11)

    def check(self, machine, activations=floats, rows=ROWS):
        run = machine.compile(self.model(rows[0] if len(rows) == 1 else "rows"))
        for count in rows:
            feeds = {f"x{len(w)}": activations(count, len(w)) for w in self.matrices.values()}
            for name, got in run(feeds).items():
                x, matrix = feeds[f"x{len(self.matrices[name])}"], self.matrices[name]
                assert (abs(got - x @ matrix) <= 2e-6 * (abs(x) @ abs(matrix))).all(), (name, count)


def int8_already(rows, depth):
    """Activations that rounding leaves as they are: each 16 hold 127, times one power of two."""
    x = codes(np.int8, rows, depth).clip(-127).astype(np.float32)
    x[:, ::16] = np.where(x[:, ::16] < 0, -127, 127)
    return x / 4


def narrow_floats(net, depth=72, columns=83):
    for type in np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2:
        w = floats(depth, columns).astype(type)
        net.product(w, net.node("Cast", w, to=TensorProto.FLOAT))


def dequantized(net, type, depth, columns, block, has_zeros=True):
    w, count = codes(type, depth, columns), -(-depth // (block or depth))
    scales, zeros = floats(count, columns), codes(type, count, columns, seed=1)
    zeros = zeros if has_zeros else np.zeros_like(zeros)
    rows = np.arange(depth) // (block or depth)
    matrix = (w.astype(np.float32) - zeros.astype(np.float32)[rows]) * scales[rows]
    if block:
        net.product(
            matrix, net.node("DequantizeLinear", w, scales, zeros, axis=0, block_size=block)
        )
    else:
        net.product(matrix, net.node("DequantizeLinear", w, scales[0], zeros[0], axis=1))


@pytest.mark.parametrize("cpu", ["host", "x86-64-v2", "neoverse-n1"])
def test_weights_decoded_to_floats(cpu):
    net = Net()
    narrow_floats(net)
    dequantized(net, np.int8, 72, 83, block=0)
    dequantized(net, ml_dtypes.int4, 75, 83, block=16)
    net.n_bits(96, 70, zeros="packed")
    net.check(machine(cpu))


@pytest.mark.parametrize("rows", [1, 40])
def test_deep_sums_of_a_known_height(rows):
    net = Net()
    net.n_bits(4160, 70)
    w = floats(4160, 70).astype(np.float16)
    net.product(w, net.node("Cast", w, to=TensorProto.FLOAT))
    net.check(HOST, rows=[rows])


@on_each_cpu
def test_block_products(cpu):
    net = Net()
    net.n_bits(96, 70, accuracy_level=4)
    net.n_bits(200, 45, block=128, zeros="packed", accuracy_level=4)
    net.n_bits(96, 45, bits=8, block=16, accuracy_level=4)
    net.n_bits(32, 3, bits=2, zeros="float", accuracy_level=4)
    net.check(machine(cpu), int8_already)


@on_each_cpu
@pytest.mark.parametrize("sign", [1, -1])
def test_block_products_at_the_extremes(cpu, sign):
    net = Net()
    for bits in 4, 8:
        net.n_bits(256, 32, bits=bits, block=128, accuracy_level=4)
        data, scales = net.weights[-2:]
        data.raw_data = b"\xff" * len(data.raw_data)
        largest = (2 ** (bits - 1) - 1) * numpy_helper.to_array(scales).repeat(128, 1).T
        net.matrices[net.nodes[-1].output[0]] = np.float64(largest)
    net.check(machine(cpu), lambda *shape: np.full(shape, sign * 127, np.float32), rows=[7])


def test_activations_are_rounded_only_where_that_is_allowed():
    net = Net()
    net.n_bits(96, 70, accuracy_level=4)
    with pytest.raises(AssertionError):
        net.check(HOST, rows=[5])
    net.check(machine("host", precision="f32"), rows=[5])


def test_a_nan_spoils_only_its_own_row():
    net, x = Net(), floats(3, 96)
    name = net.n_bits(96, 70, accuracy_level=4)
    x[0, 40], x[2] = np.nan, 0
    y = HOST.compile(net.model())({"x96": x})[name]
    assert np.isnan(y[0]).all() and np.isfinite(y[1]).all() and not y[2].any()


@pytest.mark.parametrize("cpu", ["host", "haswell"])
@pytest.mark.parametrize("quantize", [None, "int8"])
def test_gguf_blocks(cpu, quantize):
    """These weights are quantised already, so the option only allows int8 activations."""
    net = Net(29)
    for name in "q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q4_k", "q5_k", "q6_k", "q3_k", "iq4_nl":
        net.gguf(name)
    net.check(machine(cpu, quantize=quantize), int8_already if quantize else floats, rows=[19])


def stored_share(model, tmp_path):
    report = occ.CPUCompiler().compile(model, tmp_path / "net.so")
    assert report.derived_bytes == 0
    return report.weight_bytes / sum(len(x.raw_data) for x in model.graph.initializer)


@pytest.mark.parametrize(
    "add",
    [
        lambda net: narrow_floats(net, 64, 128),
        lambda net: dequantized(net, np.uint8, 64, 128, block=0),
        lambda net: dequantized(net, ml_dtypes.int4, 256, 128, block=32, has_zeros=False),
        lambda net: net.n_bits(1024, 128, zeros="packed"),
        lambda net: net.n_bits(256, 128, bits=2, accuracy_level=4),
        *(lambda net, x=x: net.gguf(x, 512, 64) for x in ("q5_0", "q4_k", "q6_k")),
    ],
)
def test_the_library_is_no_larger_than_the_weights(add, tmp_path):
    add(net := Net(29))
    assert stored_share(net.model(), tmp_path) <= 1.04


@pytest.mark.parametrize("kind", ["float", "4-bit"])
def test_a_tied_embedding_is_stored_once(kind, tmp_path):
    net, ids = Net(), np.array([[127, 0, 70], [1, 64, -2]])
    if kind == "float":
        table = floats(128, 96)
        net.product(table.T, net.node("Transpose", name := net.constant(table)))
        rows = net.node("Gather", name, "ids")
    else:
        net.n_bits(96, 128, accuracy_level=4)
        flat = net.node("Reshape", "w0", np.array([128, 48]))
        blocks = {"bits": 4, "block_size": 32, "gather_axis": 0, "quantize_axis": 1}
        rows = net.node("GatherBlockQuantized", flat, "ids", "w1", domain="com.microsoft", **blocks)
    info = helper.make_tensor_value_info("ids", TensorProto.INT64, ids.shape)
    model = net.model(inputs=[info], outputs=[rows])
    assert stored_share(model, tmp_path) <= 1.01
    found = occ.load(tmp_path / "net.so").run({"x96": floats(1, 96), "ids": ids})[rows]
    np.testing.assert_array_equal(found, np.float32(*net.matrices.values()).T[ids])
