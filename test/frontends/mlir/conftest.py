from pathlib import Path

import pytest

import occ
from occ.driver.loading import load_source
from occ.frontends.common.protocol import Choices, Text
from occ.ir.graph import Foreign
from occ.targets import TargetArch


@pytest.fixture
def load():
    def load(text, **options):
        source = Text(text, Path("m.mlir"))
        return load_source(source, TargetArch.named("haswell"), None, Choices(**options)).program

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
