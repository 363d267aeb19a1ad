"""Times `occ compile`, with its dumps, against another commit: with no kernel in the cache, and
again after the last layer's weights have changed. Both have built their C runtime before.
"""

import compileall
import os
import shutil
import statistics
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

from benchmarks import harness
from benchmarks.kernel_diff import exported

_SMALL = '<ir_version: 10, opset_import: ["": 21]> small (float[1] x) => (y) { y = Neg (x) }'


def with_new_last_layer(source: Path, path: Path) -> Path:
    model = onnx.load(source)
    matrices = {x.name: x for x in model.graph.initializer if len(x.dims) > 1}
    last = [matrices[x] for node in model.graph.node for x in node.input if x in matrices][-1]
    last.CopyFrom(numpy_helper.from_array(np.roll(numpy_helper.to_array(last), 1), last.name))
    onnx.save(model, path)
    return path


def seconds_of(tree: Path, models: list[Path], flags: list[str], folder: Path) -> list[float]:
    """Compiles each model in turn to one output, with a cache that starts without kernels."""
    os.environ["XDG_CACHE_HOME"] = os.environ["OCC_CACHE_DIR"] = str(folder)
    folder.mkdir()
    onnx.save(onnx.parser.parse_model(_SMALL), small := folder / "small.onnx")
    command = sys.executable, "-m", "occ", "compile"
    with chdir(tree):  # `python -m` imports from the current folder first
        harness.cost_of(*command, small, "-o", folder / "small.so")
        costs = [harness.cost_of(*command, x, "-o", folder / "model.so", *flags) for x in models]
    shutil.rmtree(folder)
    return [cost.seconds for cost in costs]


def main() -> int:
    parser = harness.parser(__doc__, rounds=3, threads=False)
    harness.add_models(parser, ["resnet50"])
    parser.add_argument("--old", default="HEAD", help="a commit; default: HEAD")
    options = parser.parse_args()

    print(f"{harness.machine()}\n")
    columns = "old s", "s", "speedup", "old rebuild s", "rebuild s", "speedup"
    table = harness.Table("model", *columns)
    with tempfile.TemporaryDirectory(prefix="occ-commits-") as scratch:
        trees = [exported(commit, Path(scratch, "old")) for commit in (options.old, None)]
        for tree in trees:
            compileall.compile_dir(tree / "occ", quiet=1)
        for name in options.names:
            with table.case(name) as folder:
                source, inputs = harness.find_model(options.models.absolute(), name)
                models = [source, with_new_last_layer(source, folder / "changed.onnx")]
                flags = harness.shape_flags(inputs)
                rounds = [
                    [seconds_of(tree, models, flags, folder / "build") for tree in trees]
                    for _ in range(options.rounds)
                ]
                old, new = (list(map(statistics.median, zip(*side))) for side in zip(*rounds))
                cells = [(f"{a:.1f}", f"{b:.1f}", f"{a / b:.2f}") for a, b in zip(old, new)]
                table.add(name, *cells[0], *cells[1])
    return table.failed


if __name__ == "__main__":
    sys.exit(main())
