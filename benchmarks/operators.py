"""Times every other family of operators against ONNX Runtime, with fixed and symbolic sizes."""

import sys
import time
from collections.abc import Callable

import numpy as np
import onnx

import occ
from benchmarks import harness
from benchmarks.engines import OCC, ONNX_RUNTIME, Arrays, Engine
from benchmarks.operator_cases import CASES

_LARGEST_ERROR = 1e-3
_RUNS_IN_A_TURN = 4


def _turn(run: Callable[[], object]) -> float:
    marks = [time.perf_counter()]
    for _ in range(_RUNS_IN_A_TURN):
        run()
        marks.append(time.perf_counter())
    return float(np.diff(marks).min())


def _race(source: Engine, inputs: Arrays, target: str, rounds: int) -> list[harness.Result]:
    """On one thread nothing spins between turns, so the engines can share a process."""
    try:
        model = occ.compile(source.path, target=target, threads=1)
    except occ.OccError as error:
        raise harness.Failure(error.message) from None
    peer = source.load(inputs)
    runs = [lambda: list(model.run(inputs).values()), lambda: peer(inputs)]
    times = np.array([list(map(_turn, runs)) for _ in range(rounds)])
    return [harness.Result(run(), column) for run, column in zip(runs, times.T)]


def main() -> int:
    parser = harness.parser(__doc__, rounds=7, threads=False)
    parser.add_argument("words", nargs="*", help="run the cases with any of these in their names")
    parser.add_argument("--target", default="host", help="one that this machine can run")
    options = parser.parse_args()
    cases = [case for case in CASES if any(word in case.name for word in options.words or [""])]
    if not cases:
        parser.error("no case has such a name")

    table = harness.Table("case", f"{ONNX_RUNTIME} ms", f"{OCC}'s speedup", "with symbolic sizes")
    speedups: list[float] = []
    for case in cases:
        with table.case(case.name) as folder:
            for symbolic in False, True:
                model, inputs = case.build(symbolic)
                onnx.save(model, path := folder / "case.onnx")
                peer = Engine(ONNX_RUNTIME, path, 1)
                ours, theirs = _race(peer, inputs, options.target, options.rounds)
                ours.checked_against(theirs, _LARGEST_ERROR)
                speedups.append(ours.speedup_over(theirs))
            table.add(case.name, f"{theirs.milliseconds:.3f}", *(f"{x:.2f}" for x in speedups[-2:]))
    harness.summarise(speedups)
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
