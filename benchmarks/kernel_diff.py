"""Shows how each generated kernel of some models differs between two commits.

Kernels are compared in the vector stage's dump, and paired by the model's nodes behind them, so a
new name alone is no difference. A reordered kernel has the same operations in another order. Exits
with status 1 if any differs otherwise.
"""

import argparse
import difflib
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from benchmarks import harness
from benchmarks.models import REFERENCE
from occ.ir import mlir

_ROOT = Path(__file__).parents[1]
_KINDS = ("same", "reordered", "changed", "removed", "added")

Key = tuple[
    tuple[str, ...], int
]  # a call's source nodes, and its number among the calls with those


@dataclass(frozen=True)
class Kernel:
    name: str
    text: str


def exported(commit: str | None, folder: Path) -> Path:
    """A folder with the commit's files, or the working tree."""
    if commit is None:
        return _ROOT
    folder.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=_ROOT, capture_output=True)
    if archive.returncode:
        sys.exit(f"error: {commit}: {archive.stderr.decode().strip()}")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def vector_dump(tree: Path, model: Path, options: list[str], folder: Path) -> str:
    """`python -m` imports from the current folder first, so that tree's compiler runs."""
    folder.mkdir()
    command = [sys.executable, "-m", "occ", "compile", str(model.absolute()), *options]
    command += ["--stop-after", "vector", "--no-dumps", "-q", "-o", str(folder / "vector.mlir")]
    if (done := subprocess.run(command, cwd=tree, capture_output=True, text=True)).returncode:
        raise harness.Failure(done.stderr.strip().partition("\n")[0])
    return (folder / "vector.mlir").read_text("utf-8")


def kernels_of(dump: str) -> dict[Key, Kernel]:
    """The kernel behind each call."""
    module = mlir.Module.parse(dump, mlir.new_context())
    functions, seen = mlir.ir.SymbolTable(module.operation), Counter[tuple[str, ...]]()
    texts: dict[str, str] = {}
    found = {}
    for op in mlir.walk(module.operation):
        if op.name == "func.call" and "occ.sources" in op.attributes:
            name = op.attributes["callee"].value
            sources = tuple(source.value for source in op.attributes["occ.sources"])
            seen[sources] += 1
            if name not in texts:
                texts[name] = (
                    functions[name].get_asm(use_local_scope=True).replace(f"@{name}(", "(")
                )
            found[sources, seen[sources]] = Kernel(name, texts[name])
    return found


def paired(old: dict[Key, Kernel], new: dict[Key, Kernel]) -> list[tuple[Kernel | None, ...]]:
    """Each kernel with its counterpart: an equal one, or else that of the same call, or None."""
    equal = {kernel.text: kernel for kernel in new.values()}
    kept = equal.keys() & {kernel.text for kernel in old.values()}
    pairs = []
    for key, kernel in old.items():
        other = new.get(key)
        is_spare = other is not None and other.text not in kept
        pairs.append((kernel, equal.get(kernel.text, other if is_spare else None)))
    taken = {other.text for _, other in pairs if other}
    added = [(None, kernel) for kernel in new.values() if kernel.text not in taken]
    return list(dict.fromkeys([*pairs, *added]))


def _lines(kernel: Kernel) -> list[str]:
    """Values lose their numbers, or one new line would change all those after it."""
    return re.sub(r"%(arg|cst_|)\d+", r"%\1", kernel.text).splitlines()


def difference(old: Kernel, new: Kernel) -> list[str]:
    lines = difflib.unified_diff(_lines(old), _lines(new), old.name, new.name, n=2, lineterm="")
    return list(lines) or [f"{old.name} and {new.name} differ only in which values they use"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    harness.add_models(parser, list(REFERENCE))
    parser.add_argument("--old", default="HEAD", help="a commit; default: HEAD")
    parser.add_argument("--new", help="a commit; default: the working tree")
    parser.add_argument("--target", default="host")
    parser.add_argument("--dynamic", action="store_true", help="leave dimensions symbolic")
    parser.add_argument("--diff", action="store_true", help="print the lines that differ")
    options = parser.parse_args()

    details: list[str] = []
    with tempfile.TemporaryDirectory(prefix="occ-commits-") as scratch:
        trees = {
            side: exported(vars(options)[side], Path(scratch, side)) for side in ("old", "new")
        }
        table = harness.Table("model", *_KINDS)
        for name in options.names:
            with table.case(name) as folder:
                model, inputs = harness.find_model(options.models, name)
                flags = ["--target", options.target]
                flags += [] if options.dynamic else harness.shape_flags(inputs)
                dumps = (vector_dump(tree, model, flags, folder / k) for k, tree in trees.items())
                counts = dict.fromkeys(_KINDS, 0)
                for old, new in paired(*map(kernels_of, dumps)):
                    kind = _kind(old, new)
                    counts[kind] += 1
                    if kind not in ("same", "reordered"):
                        names = " -> ".join(kernel.name for kernel in (old, new) if kernel)
                        details.append(f"{name}: {kind} {names}")
                        details += difference(old, new) if options.diff and old and new else []
                table.add(name, *counts.values())
    print("", *details, sep="\n")
    return int(table.failed or bool(details))


def _kind(old: Kernel | None, new: Kernel | None) -> str:
    if old is None or new is None:
        return "removed" if old else "added"
    if old.text == new.text:
        return "same"
    return "reordered" if sorted(_lines(old)) == sorted(_lines(new)) else "changed"


if __name__ == "__main__":
    sys.exit(main())
