"""Times ensembles of 500 trees against ONNX Runtime, on one row and on many."""

import sys

import numpy as np
import onnx

from benchmarks import harness
from benchmarks.engines import OCC, ONNX_RUNTIME, Engine

_TREES, _FEATURES, _ROWS = 500, 30, (1, 10_000)
_LARGEST_ERROR = 1e-4
LIBRARIES = ("XGBoost", "LightGBM", "scikit-learn")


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
        return onnxmltools.convert_lightgbm(light, initial_types=types, zipmap=False)
    forest = RandomForestClassifier(_TREES, random_state=0, n_jobs=-1).fit(x, y)
    return skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False})


def main() -> int:
    options = harness.parser(__doc__, rounds=7).parse_args()
    table = harness.Table("trees from", "rows", "occ ms", f"{ONNX_RUNTIME} ms", "speedup")
    for name in LIBRARIES:
        with table.case(name) as folder:
            source, library = folder / "trees.onnx", folder / "trees.so"
            onnx.save(harness.in_fresh_process(_exported, name), source)
            harness.compile_model(source, library, {}, "--no-dumps")
            paths = {OCC: library, ONNX_RUNTIME: source}
            engines = [Engine(engine, path, options.threads) for engine, path in paths.items()]
            for count in _ROWS:
                ours, theirs = harness.race(engines, {"X": _rows(count, 2)}, options.rounds)
                ours.checked_against(theirs, _LARGEST_ERROR)
                times = (f"{result.milliseconds:.3f}" for result in (ours, theirs))
                table.add(name, f"{count:,}", *times, f"{ours.speedup_over(theirs):.2f}")
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
