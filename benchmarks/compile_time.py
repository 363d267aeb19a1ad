"""Times `occ compile`, with its dumps, against `iree-compile` for this machine's processor.

IREE's time leaves out `iree-import-onnx`, and its copy of the model has the same fixed shapes.
"""

import sys
from pathlib import Path

import onnx

from benchmarks import harness
from benchmarks.engines import Arrays

_TOOLS = Path(sys.executable).parent
_FOR_THIS_CPU = (
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
)


def import_into_iree(source: Path, inputs: Arrays, folder: Path) -> Path:
    model = onnx.load(source)
    for value in model.graph.input:
        if value.name in inputs:
            for dim, size in zip(value.type.tensor_type.shape.dim, inputs[value.name].shape):
                dim.dim_value = size
    onnx.save(model, fixed := folder / "fixed.onnx")
    # IREE lowers few operators from before opset 17.
    opset = max(17, *(entry.version for entry in model.opset_import if not entry.domain))
    flags = "--opset-version", str(opset), "-o", folder / "model.mlir"
    harness.cost_of(_TOOLS / "iree-import-onnx", fixed, *flags)
    return folder / "model.mlir"


def main() -> int:
    parser = harness.parser(__doc__, rounds=3, threads=False)
    harness.add_models(parser, ["resnet50"])
    options = parser.parse_args()
    if not (_TOOLS / "iree-compile").exists():
        parser.error("there is no iree-compile; try `pip install iree-base-compiler`")

    print(f"{harness.machine()}\n")
    table = harness.Table("model", "occ s", "occ MB", "IREE s", "IREE MB", "share of IREE's time")
    for name in options.names:
        with table.case(name) as folder:
            source, inputs = harness.find_model(options.models, name)
            imported = import_into_iree(source, inputs, folder)
            iree = _TOOLS / "iree-compile", imported, *_FOR_THIS_CPU, "-o", folder / "model.vmfb"
            rounds = [
                (
                    harness.compile_model(source, folder / "model.so", inputs, "--no-cache"),
                    harness.cost_of(*iree),
                )
                for _ in range(options.rounds)
            ]
            ours, theirs = map(_median, zip(*rounds))
            cells = [
                cell
                for cost in (ours, theirs)
                for cell in (f"{cost.seconds:.1f}", harness.megabytes(cost.peak_bytes))
            ]
            table.add(name, *cells, f"{ours.seconds / theirs.seconds:.0%}")
    return table.failed


def _median(costs: tuple[harness.Cost, ...]) -> harness.Cost:
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


if __name__ == "__main__":
    sys.exit(main())
