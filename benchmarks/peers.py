"""Times whole models against ONNX Runtime and OpenVINO, and checks their outputs.

The speedup is over the faster of the two. The error is from ONNX Runtime's float32 outputs.
"""

import sys
from pathlib import Path

from benchmarks import harness
from benchmarks.engines import OCC, ONNX_RUNTIME, OPENVINO, Engine
from benchmarks.models import REFERENCE


def largest_error(source: Path, is_rounded: bool) -> float:
    """Where a model quantises its activations, the last bit of one can move it by a whole step."""
    import onnx

    graph = onnx.load(source, load_external_data=False).graph
    operators = {node.op_type for node in graph.node}
    if operators & {"QuantizeLinear", "DynamicQuantizeLinear"}:
        return 0.1
    if is_rounded or "MatMulNBits" in operators:
        return 0.05
    return 5e-3 if any(x.data_type == onnx.TensorProto.FLOAT16 for x in graph.initializer) else 1e-4


def main() -> int:
    parser = harness.parser(__doc__, rounds=21)
    harness.add_models(parser, list(REFERENCE))
    parser.add_argument("--dynamic", action="store_true", help="fix no symbolic dimension")
    parser.add_argument("--precision", choices=["f32", "bf16"])
    parser.add_argument("--quantize", choices=["f16", "bf16", "int8"], help="for occ alone")
    parser.add_argument("--target", default="host", help="for occ alone")
    options = parser.parse_args()
    given = {x: getattr(options, x) for x in ("precision", "quantize", "target")}
    flags = [f"--{name}={value}" for name, value in given.items() if value]
    precision = options.precision or "f32"

    shapes = "symbolic" if options.dynamic else "fixed"
    print(f"{harness.machine()}, threads: {options.threads}, {shapes} shapes,", *flags, end="\n\n")
    names = OCC, ONNX_RUNTIME, OPENVINO
    table = harness.Table("model", *(f"{name} ms" for name in names), "speedup", "error", "size")
    speedups = []
    for name in options.names:
        with table.case(name) as folder:
            source, inputs = harness.find_model(options.models, name)
            library, fixed = folder / "model.so", {} if options.dynamic else inputs
            harness.compile_model(source, library, fixed, "--no-dumps", *flags)
            engines = [
                Engine(engine, path, options.threads, precision, options.dynamic)
                for engine, path in zip(names, (library, source, source))
            ]
            ours, *peers = results = harness.race(engines, inputs, options.rounds)
            limit = largest_error(source, precision != "f32" or bool(options.quantize))
            error = ours.checked_against(peers[0], limit)
            size = library.stat().st_size / source.stat().st_size
            speedups.append(min(map(ours.speedup_over, peers)))
            times = (f"{result.milliseconds:.2f}" for result in results)
            table.add(name, *times, f"{speedups[-1]:.2f}", f"{error:.0e}", f"{size:.2f}")
    harness.summarise(speedups)
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
