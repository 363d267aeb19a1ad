"""Times whole models against ONNX Runtime and OpenVINO, and checks their outputs.

The speedup is over the faster of the two. The error is from ONNX Runtime's float32 outputs.
"""

import sys
from pathlib import Path

from benchmarks import harness
from benchmarks.engines import OCC, ONNX_RUNTIME, OPENVINO, Engine
from benchmarks.models import REFERENCE


def largest_error(source: Path, precision: str) -> float:
    """Where a model quantises its activations, the last bit of one can move it by a whole step."""
    import onnx

    operators = {node.op_type for node in onnx.load(source, load_external_data=False).graph.node}
    if operators & {"QuantizeLinear", "DynamicQuantizeLinear"}:
        return 0.1
    return 0.05 if precision == "bf16" else 1e-4


def main() -> int:
    parser = harness.parser(__doc__, rounds=21)
    harness.add_models(parser, list(REFERENCE))
    parser.add_argument("--dynamic", action="store_true", help="fix no symbolic dimension")
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    options = parser.parse_args()

    shapes = "symbolic" if options.dynamic else "fixed"
    print(
        f"{harness.machine()}, threads: {options.threads}, {options.precision}, {shapes} shapes\n"
    )
    names = OCC, ONNX_RUNTIME, OPENVINO
    table = harness.Table("model", *(f"{name} ms" for name in names), "speedup", "error")
    speedups = []
    for name in options.names:
        with table.case(name) as folder:
            source, inputs = harness.find_model(options.models, name)
            library, fixed = folder / "model.so", {} if options.dynamic else inputs
            flags = "--no-dumps", "--precision", options.precision
            harness.compile_model(source, library, fixed, *flags)
            engines = [
                Engine(engine, path, options.threads, options.precision, options.dynamic)
                for engine, path in zip(names, (library, source, source))
            ]
            ours, *peers = results = harness.race(engines, inputs, options.rounds)
            error = ours.checked_against(peers[0], largest_error(source, options.precision))
            speedups.append(min(map(ours.speedup_over, peers)))
            times = (f"{result.milliseconds:.2f}" for result in results)
            table.add(name, *times, f"{speedups[-1]:.2f}", f"{error:.0e}")
    harness.summarise(speedups)
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
