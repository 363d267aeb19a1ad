"""Times loading a model and running it once in a new process, and reads that one's peak memory.

The files are in the page cache. Importing the engine's Python package is timed apart.
"""

import resource
import sys
import time

import numpy as np

from benchmarks import harness
from benchmarks.engines import OCC, ONNX_RUNTIME, OPENVINO, Arrays, Engine


def start(engine: Engine, inputs: Arrays) -> tuple[float, float, int]:
    began = time.perf_counter()
    engine.imported()
    imported = time.perf_counter()
    run = engine.load(inputs)
    run(inputs)
    return (
        imported - began,
        time.perf_counter() - imported,
        harness.peak_bytes(resource.RUSAGE_SELF),
    )


def main() -> int:
    parser = harness.parser(__doc__, rounds=7)
    harness.add_models(parser, ["resnet50", "minilm"])
    options = parser.parse_args()

    print(f"{harness.machine()}, threads: {options.threads}\n")
    table = harness.Table(
        "model", "engine", "import ms", "load and first run ms", "times occ's", "peak MB"
    )
    for name in options.names:
        with table.case(name) as folder:
            source, inputs = harness.find_model(options.models, name)
            harness.compile_model(source, library := folder / "model.so", inputs, "--no-dumps")
            files = {OCC: library, ONNX_RUNTIME: source, OPENVINO: source}
            engines = [Engine(engine, path, options.threads) for engine, path in files.items()]
            rounds = [
                [harness.in_fresh_process(start, engine, inputs) for engine in engines]
                for _ in range(options.rounds)
            ]
            medians = np.median(rounds, axis=0)
            for engine, (importing, starting, peak) in zip(files, medians):
                times = (f"{seconds * 1e3:.1f}" for seconds in (importing, starting))
                ratio = f"{starting / medians[0, 1]:.1f}"
                table.add(name, engine, *times, ratio, harness.megabytes(peak))
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
