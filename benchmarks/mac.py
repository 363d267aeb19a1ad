"""On a Mac: runs `occ verify` and `occ bench` on each device that the machine has."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import occ
from benchmarks import harness
from occ.cli import execute

_DEVICES = "cpu", "metal", "ane"


def check(model: Path, inputs: Path, library: Path) -> bool:
    has_passed = True
    for device in _DEVICES:
        print(f"\n{model.stem} on {device}", flush=True)
        try:
            occ.load(library, device=device).close()
        except occ.OccError as error:
            print(f"left out: {error.message}")
            continue
        options = str(library), "--device", device, "--input", str(inputs)
        has_passed &= execute(["verify", *options, "--against", str(model)]) == 0
        has_passed &= execute(["bench", *options]) == 0
    return has_passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_models(parser, ["mobilenetv2", "resnet50", "minilm"])
    options, has_passed = parser.parse_args(), True
    target = occ.TargetArch.named("host:metal:ane")
    export = sys.executable, "-m", "benchmarks.models", "--models", options.models, *options.names
    subprocess.run(export, check=True)
    for name in options.names:
        model, inputs = harness.find_model(options.models, name)
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, f"model{target.library_suffix}")
            occ.CPUCompiler(target).compile(model, library, inputs)
            has_passed &= check(model, model.with_suffix(".npz"), library)
    return int(not has_passed)


if __name__ == "__main__":
    sys.exit(main())
