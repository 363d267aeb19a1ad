"""Times ensembles of 500 trees against ONNX Runtime, on one row and on many.

A row that is repeated teaches the CPU's predictor every branch, so that is timed apart.
"""

import sys

import numpy as np
import onnx

from benchmarks import harness
from benchmarks.engines import OCC, ONNX_RUNTIME, Arrays, Engine, Run

_TREES, _FEATURES, _CALLS, _BATCH = 500, 30, 2000, 10_000
_LARGEST_ERROR = 1e-4
LIBRARIES = ("XGBoost", "LightGBM", "scikit-learn")


class RowByRow(Engine):
    def load(self, examples: Arrays) -> Run:
        run, rows = super().load(examples), [{"X": row[None]} for row in examples["X"]]
        return lambda _: [run(row) for row in rows][-1]


def _rows(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal((count, _FEATURES), np.float32)


def _exported(library: str) -> onnx.ModelProto:
    """A classifier of two classes, with its library's default depth."""
    import lightgbm
    import onnxmltools
    import skl2onnx
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn.ensemble import RandomForestClassifier

    x = _rows(5000, 0)
    y = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2:8]).sum(1) + _rows(5000, 1)[:, 0] > 0
    types, y = [("X", FloatTensorType([None, _FEATURES]))], y.astype(np.int64)
    if library == "XGBoost":
        boosted = xgboost.XGBClassifier(n_estimators=_TREES).fit(x, y)
        return onnxmltools.convert_xgboost(boosted, initial_types=types)
    if library == "LightGBM":
        light = lightgbm.LGBMClassifier(n_estimators=_TREES, verbose=-1).fit(x, y)
        model = onnxmltools.convert_lightgbm(light, initial_types=types, zipmap=False)
        model.graph.output[0].type.tensor_type.shape.dim[0].Clear()  # it is declared as 1
        return model
    forest = RandomForestClassifier(_TREES, random_state=0, n_jobs=-1).fit(x, y)
    return skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False})


def main() -> int:
    options = harness.parser(__doc__, rounds=7).parse_args()
    cases = {
        "a new row in each call": (RowByRow, _rows(_CALLS, 2), _CALLS),
        "the same row again": (RowByRow, _rows(1, 2).repeat(_CALLS, 0), _CALLS),
        f"{_BATCH:,} rows": (Engine, _rows(_BATCH, 2), 1),
    }
    table = harness.Table("trees from", "input", "occ µs", f"{ONNX_RUNTIME} µs", "speedup")
    for name in LIBRARIES:
        with table.case(name) as folder:
            source, library = folder / "trees.onnx", folder / "trees.so"
            onnx.save(harness.in_fresh_process(_exported, name), source)
            harness.compile_model(source, library, {}, "--no-dumps")
            paths = {OCC: library, ONNX_RUNTIME: source}
            for case, (kind, rows, calls) in cases.items():
                engines = [kind(engine, path, options.threads) for engine, path in paths.items()]
                ours, theirs = harness.race(engines, {"X": rows}, options.rounds)
                # ONNX Runtime's rounding breaks a tie either way, so the labels are left out.
                del ours.outputs[0], theirs.outputs[0]
                ours.checked_against(theirs, _LARGEST_ERROR)
                times = (f"{x.milliseconds * 1e3 / calls:,.1f}" for x in (ours, theirs))
                table.add(name, case, *times, f"{ours.speedup_over(theirs):.2f}")
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
