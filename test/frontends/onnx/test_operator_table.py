from pathlib import Path

from occ.frontends.onnx.operator_table import operator_table

PAGE = Path(__file__).parents[3] / "docs/operators.md"


def test_the_page_is_current():
    command = "python -m occ.frontends.onnx.operator_table > docs/operators.md"
    assert PAGE.read_text() == operator_table(), f"run {command}"
