"""The benchmarks' harness, on a case too small to time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not os.environ.get("OCC_FULL_SUITE"), reason="OCC_FULL_SUITE is not set")
def test_the_sweep_prints_a_row_for_a_case():
    command = [sys.executable, "-m", "benchmarks.sweep", "matmul 64x64x64", "--rounds=1"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    header, _, row = (line.split(" | ") for line in lines if line.startswith("|"))
    assert (row[0], len(row)) == ("| matmul 64x64x64", len(header))
