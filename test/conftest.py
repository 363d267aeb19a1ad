"""Fixtures for driving the command, and a collector that lets pytest run the lit tests."""

import gc
import logging
import os
import subprocess
import sys
import tempfile
import types
from collections import defaultdict

import pytest

LIT_SUFFIXES = (".mlir", ".onnxtxt", ".test")


def pytest_configure(config):
    """The run has a cache of its own, which xdist's workers and other children inherit."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="occ-test-cache-")
        config.add_cleanup(folder.cleanup)
        os.environ["OCC_CACHE_DIR"] = folder.name
        os.environ.pop("OCC_CACHE_SIZE", None)


def pytest_collection_modifyitems(items):
    """Outside the full suite, a test runs on the first of its machines and on one of the others."""
    if {"OCC_FULL_SUITE", "OCC_TEST_MACHINES", "OCC_TEST_GPU"} & os.environ.keys():
        return
    by_machine = defaultdict(list)
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        rest = [id(x) for name, x in parameters.items() if name not in ("machine", "cpu", "gpu")]
        if len(rest) < len(parameters):
            by_machine[item.path.name, item.originalname, *rest].append(item)
    left_out = set()
    for number, (_, *others) in enumerate(by_machine.values()):
        left_out.update(x for k, x in enumerate(others) if k != number % len(others))
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    # Or every collection, here and in each forked child, would walk all of PyTorch and JAX.
    gc.freeze()
    gc.set_threshold(100_000)
    # With pytest's handler on it, this logger would describe every tensor that is traced.
    logging.getLogger("torch.__trace").disabled = True


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs `occ ARGUMENTS` in an empty folder, and checks its exit status."""
    from occ.cli import execute

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capfd.readouterr()
        found = execute(list(map(str, arguments)))
        printed = capfd.readouterr()
        assert found == status, printed.err
        assert "Traceback" not in printed.err
        return printed

    return run


@pytest.fixture
def host_as_mac(monkeypatch):
    """Lets a target's name put a Mac's devices beside any CPU, for their stand-ins to run."""
    monkeypatch.setattr("occ.targets.TargetArch.is_apple_silicon", True)


@pytest.fixture
def pipeline_with(tmp_path, monkeypatch):
    """Writes the plain pipeline with a function as one more pass, `extra`, opening a stage."""
    from occ.driver.pipelines import passes as found
    from occ.driver.pipelines.pipeline import load_pipeline

    def write(function, stage, options=""):
        monkeypatch.setitem(found.our_passes(), "extra", "occ.passes.extra")
        monkeypatch.setitem(sys.modules, "occ.passes.extra", types.SimpleNamespace(run=function))
        lines = ["version = 2", "input = 'model'", "device = 'cpu'"]
        for each in load_pipeline("plain").stages:
            passes = [f"extra{{{options}}}"] * (each.name == stage) + list(map(str, each.steps))
            lines += ["[[stage]]", f"name = '{each.name}'", f"passes = {passes}"]
        (tmp_path / "extra.toml").write_text("\n".join(lines))
        return tmp_path / "extra.toml"

    return write


def pytest_collect_file(file_path, parent):
    if file_path.suffix in LIT_SUFFIXES and "Inputs" not in file_path.parts:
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
            from support.tools import missing

            missing("what its REQUIRES line names")

    def reportinfo(self):
        return self.path, 0, self.path.name
