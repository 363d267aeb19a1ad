"""Lets pytest run the lit tests too, one item for each file."""

import subprocess
import sys

import pytest

LIT_SUFFIXES = (".mlir", ".onnxtxt", ".test")


def pytest_collect_file(file_path, parent):
    if file_path.suffix in LIT_SUFFIXES and file_path.parent.name != "Inputs":
        return LitFile.from_parent(parent, path=file_path)
    return None


class LitFile(pytest.File):
    def collect(self):
        yield LitTest.from_parent(self, name="lit")


class LitTest(pytest.Item):
    def runtest(self):
        lit = [sys.executable, "-c", "import lit.main; lit.main.main()"]
        options = ["--verbose", "--workers=1", "--skip-test-time-recording"]
        done = subprocess.run([*lit, *options, self.path], capture_output=True, text=True)
        if done.returncode:
            pytest.fail(done.stdout + done.stderr, pytrace=False)
        if "UNSUPPORTED: occ" in done.stdout:
            pytest.skip("its REQUIRES line is not met")

    def reportinfo(self):
        return self.path, 0, self.path.name
