import runpy
from pathlib import Path

PAGE = Path(__file__).parents[3] / "docs/operators.md"


def test_the_page_is_current():
    command = "python docs/operator_table.py > docs/operators.md"
    operator_table = runpy.run_path(PAGE.with_name("operator_table.py"))["operator_table"]
    assert PAGE.read_text() == operator_table(), f"run {command}"
