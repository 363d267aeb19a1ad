"""Checks how compiling scales: memory with a model's size, and CPU time with its nodes."""

import argparse
import resource
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks import harness
from occ.analysis.compare import compare

_WIDTH = 8192
_MOST_MEMORY = 2  # times the model's size
_MOST_GROWTH = 1.2  # in the time for each node, from a graph to one ten times its size


def chain(nodes: list[onnx.NodeProto], weights: list[TensorProto], width: int) -> onnx.ModelProto:
    ends = nodes[0].input[0], nodes[-1].output[0]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, width]) for name in ends)
    graph = helper.make_graph(nodes, "chain", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def write_large_model(folder: Path, layers: int) -> None:
    """Writes one layer at a time, and with them an input and the output that it should give."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    y = x = rng.standard_normal((4, _WIDTH), np.float32)
    with (folder / "large.data").open("wb") as data:
        for k in range(layers):
            w = (rng.random((_WIDTH, _WIDTH), np.float32) - 0.5) / 25
            weight = TensorProto(name=f"w{k}", data_type=TensorProto.FLOAT, dims=w.shape)
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="large.data")
            weight.external_data.add(key="offset", value=str(data.tell()))
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"x{k}", f"w{k}"], [f"p{k}"]))
            nodes.append(helper.make_node("Tanh", [f"p{k}"], [f"x{k + 1}"]))
            w.tofile(data)
            y = np.tanh(y @ w)
    (folder / "large.onnx").write_bytes(chain(nodes, weights, _WIDTH).SerializeToString())
    np.savez(folder / "large.npz", x=x, y=y)


def run_large_model(folder: Path) -> tuple[float, int]:
    import occ

    arrays = np.load(folder / "large.npz")
    error = compare("", occ.load(folder / "large.so")(arrays["x"]), arrays["y"], None).error
    return error, harness.peak_bytes(resource.RUSAGE_SELF)


def large_model(folder: Path, gigabytes: float) -> str:
    harness.in_fresh_process(write_large_model, folder, round(gigabytes * 2**30 / 4 / _WIDTH**2))
    size = (folder / "large.data").stat().st_size
    cost = harness.compile_model(folder / "large.onnx", folder / "large.so", {})
    error, running = harness.in_fresh_process(run_large_model, folder)
    summary = (
        f"{size / 1e9:.1f} GB compiles in {cost.seconds:.0f} s, with {cost.peak_bytes / size:.2f}"
        f" times its size in memory, and runs with {running / size:.2f}; error {error:.0e}"
    )
    if max(cost.peak_bytes, running) > _MOST_MEMORY * size or error > 1e-4:
        raise harness.Failure(summary)
    return summary


def long_model(count: int, width: int = 32) -> onnx.ModelProto:
    """Residual blocks of ten nodes, each with weights of its own."""
    rng, nodes, weights = np.random.default_rng(0), [], []
    shapes = {"w": (width, width), "v": (width, width), "b": (width,), "g": (width,)}
    steps = ["MatMul x w p", "Add p b q", "Sigmoid q s", "Mul q s a", "Transpose a t"]
    steps += ["Softmax t u", "Transpose u c", "MatMul c v d", "Add d x e"]
    for k in range(count // 10):
        for name, shape in shapes.items():
            array = rng.standard_normal(shape, np.float32)
            weights.append(numpy_helper.from_array(array, f"{name}{k}"))
        for op_type, *inputs, output in map(str.split, steps):
            nodes.append(helper.make_node(op_type, [f"{x}{k}" for x in inputs], [f"{output}{k}"]))
        nodes.append(helper.make_node("LayerNormalization", [f"e{k}", f"g{k}"], [f"x{k + 1}"]))
    return chain(nodes, weights, width)


def compile_seconds(folder: Path, count: int) -> float:
    """CPU time, over all the compiler's processes."""
    onnx.save(long_model(count), folder / "long.onnx")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    harness.compile_model(folder / "long.onnx", folder / "long.so", {})
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def long_graph(folder: Path, count: int) -> str:
    short, long = (compile_seconds(folder, n) for n in (count // 10, count))
    summary = f"{count:,} nodes take {long:.1f} s, {long / short:.1f} times as long as a tenth"
    if long > 10 * _MOST_GROWTH * short:
        raise harness.Failure(summary)
    return summary


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=3, help="default: 3; 0 skips it")
    parser.add_argument("--nodes", type=int, default=20_000, help="default: 20000; 0 skips it")
    options, table = parser.parse_args(), harness.Table("case", "result")
    for check, amount in ((large_model, options.gigabytes), (long_graph, options.nodes)):
        if amount:
            with table.case(name := check.__name__.replace("_", " ")) as folder:
                table.add(name, check(folder, amount))
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
