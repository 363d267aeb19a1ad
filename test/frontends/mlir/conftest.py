from pathlib import Path

import pytest

import occ
from occ.frontends.mlir import MLIRFrontend
from occ.ir.graph import Foreign
from occ.targets import TargetArch


@pytest.fixture
def load():
    def load(text, **options):
        return MLIRFrontend().load(text, Path("m.mlir"), TargetArch.named("haswell"), **options)

    return load


@pytest.fixture
def build(tmp_path, load):
    """Compiles MLIR text, having checked how much of it is left to upstream passes."""

    def build(text, foreign=0):
        program = load(text)
        assert sum(isinstance(node, Foreign) for node in program.graph.walk()) == foreign
        program.snapshot()[0].operation.verify()
        (tmp_path / "m.mlir").write_text(text)
        return occ.compile(tmp_path / "m.mlir", threads=1)

    return build
