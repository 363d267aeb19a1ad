"""What import-linter's contracts in pyproject.toml cannot say."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "occ"
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported(path):
    """Wherever in the file: inside functions and under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in FILES or not whole.startswith("occ") else node.module


def test_no_files_import_each_other_in_a_circle():
    graph = {name: FILES.keys() & imported(path) for name, path in FILES.items()}
    graphlib.TopologicalSorter(graph).prepare()


def test_only_one_module_imports_what_pytorch_keeps_private():
    names = (name for path in FILES.values() for name in imported(path))
    assert [name for name in names if re.match(r"torch\.(.*\.)?_|unittest", name)] == []


def test_pytorch_has_all_of_those():
    pytest.importorskip("torch")
    from occ.frontends.pytorch import private

    assert all(getattr(private, name) is not None for name in private.HOMES)
