"""A signal ends a command at any moment: quietly, and leaving nothing behind."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support.layer_model import OCC, contents, save_layer
from support.tools import FULL_SUITE, only_in_full_suite

from occ.driver import signals

# Runs the command, which is signalled at the first audit event that has a given name and argument.
SIGNALLED = """
import os, signal, sys
number, event, text, parent = int(sys.argv.pop(1)), sys.argv.pop(1), sys.argv.pop(1), os.getpid()
def hook(name, arguments):
    if name == event and text in str(arguments):
        os.kill(parent, number)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(hook)
from occ.cli import main
main()
"""
MOMENTS = [
    (signal.SIGINT, "import", "click", "compile"),
    (signal.SIGTERM, "import", "_mlir_libs._mlir", "compile"),
    (signal.SIGHUP, "tempfile.mkdtemp", "", "compile"),
    (signal.SIGINT, "os.fork", "", "verify"),
    (signal.SIGTERM, "subprocess.Popen", "build-lib", "run"),
    (signal.SIGHUP, "open", "layer.onnx", "inspect"),
]
ENDLESS = """
<ir_version: 9, opset_import: ["" : 20]>
g (int64 turns, float x) => (float y) {
    y = Loop (turns, "", x) <body = b (int64 i, bool go, float v) => (bool on, float w) {
        on = Identity (go)
        w = Cos (v)
    }>
}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    save_layer()


def signalled(number, event, text, *arguments):
    """Returns once every process that shares the command's stderr has ended."""
    program = sys.executable, "-c", SIGNALLED, str(int(number)), event, text
    done = subprocess.run([*program, *arguments], capture_output=True, text=True)
    assert done.returncode == 128 + number and "Traceback" not in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("number", "event", "text", "name"), MOMENTS if FULL_SUITE else MOMENTS[:2]
)
def test_a_signal_leaves_nothing(folder, number, event, text, name):
    signalled(number, event, text, name, "layer.onnx")
    assert list(contents()) == ["layer.onnx"]


@only_in_full_suite
def test_a_signal_waits_for_all_the_files_to_be_in_place(folder):
    signalled(
        signal.SIGTERM, "os.rename", "layer.steps", "compile", "layer.onnx", "-o", "layer.mlir"
    )
    assert Path("layer.mlir").exists() and Path("layer.steps/step3_llvm.mlir").exists()
    assert not any(name.startswith(".") for name in contents())


def test_a_signal_to_another_thread_waits_too():
    events, done = [], threading.Event()
    before = signal.signal(signal.SIGHUP, lambda *_: events.append("signal"))
    sender = threading.Thread(target=lambda: done.wait() and signal.raise_signal(signal.SIGHUP))
    sender.start()
    with signals.held():
        done.set(), sender.join()
        events.append("work")
    signal.signal(signal.SIGHUP, before)
    assert events == ["work", "signal"]


@only_in_full_suite
def test_a_model_that_never_ends_can_be_stopped(folder):
    Path("a.onnxtxt").write_text(ENDLESS)
    np.savez("in.npz", turns=np.int64(2**62), x=np.float32(1))
    arguments = [*OCC, "run", "a.onnxtxt", "-i", "in.npz"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        assert any("codegen" in line for line in process.stderr)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(2)
        process.terminate()
        try:
            assert process.wait(60) in (-signal.SIGTERM, 128 + signal.SIGTERM)
        finally:
            process.kill()


def test_a_compiler_that_is_stopped_is_not_said_to_have_crashed(command, pipeline_with):
    pipeline = pipeline_with(lambda program: os.kill(os.getpid(), signal.SIGTERM), "vector")
    error = command("compile", save_layer(), "--pipeline", pipeline, status=1).err
    assert "stopped by SIGTERM" in error and set(contents()) == {"layer.onnx", "extra.toml"}
