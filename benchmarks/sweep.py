"""Times single matrix products (MxKxN) and convolutions against ONNX Runtime."""

import sys

import onnx

from benchmarks import harness
from benchmarks.engines import OCC, ONNX_RUNTIME, Engine
from benchmarks.shapes import CASES
from occ.analysis.roofline import peak_gflops, usable_threads
from occ.targets import TargetArch

_LARGEST_ERROR = 1e-4


def main() -> int:
    parser = harness.parser(__doc__, rounds=7)
    parser.add_argument("words", nargs="*", help="run the cases with any of these in their names")
    parser.add_argument("--skip", action="append", default=[], metavar="WORD", help="leave out")
    parser.add_argument("--target", default="host", help="one that this machine can run")
    options = parser.parse_args()
    cases = [
        case
        for case in CASES
        if any(word in case.name for word in options.words or [""])
        and not any(word in case.name for word in options.skip)
    ]
    if not cases:
        parser.error("no case has such a name")

    target, threads = TargetArch.named(options.target), usable_threads(options.threads)
    peak = max(peak_gflops(target, threads) for _ in range(5))
    print(f"{target.name}, threads: {threads}, FMA peak {peak:.0f} GFLOP/s\n")
    table = harness.Table("case", "occ ms", f"{ONNX_RUNTIME} ms", "speedup", "GFLOP/s", "of peak")
    speedups = []
    for case in cases:
        with table.case(case.name) as folder:
            source, library = folder / "case.onnx", folder / "case.so"
            model, inputs = case.build()
            onnx.save(model, source)
            harness.compile_model(source, library, {}, "--no-dumps", "--target", options.target)
            engines = [Engine(OCC, library, threads), Engine(ONNX_RUNTIME, source, threads)]
            ours, theirs = harness.race(engines, inputs, options.rounds)
            ours.checked_against(theirs, _LARGEST_ERROR)
            speedups.append(ours.speedup_over(theirs))
            rate = case.flops / ours.milliseconds / 1e6
            times = (f"{result.milliseconds:.3f}" for result in (ours, theirs))
            table.add(case.name, *times, f"{speedups[-1]:.2f}", f"{rate:.0f}", f"{rate / peak:.0%}")
    harness.summarise(speedups)
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
