"""The cross-linked dylib itself."""

import re
from pathlib import Path

import numpy as np
import pytest
from backend.test_emulated import MODELS, model_of, random
from backend.test_mach_o_weights import assert_signed
from support.apple.emulated import run_on_emulated_mac
from support.apple.native import METAL, need_coremltools
from support.apple.objc import SIGNATURES
from support.emulators import run_dylib
from support.onnx_models import run_reference
from support.tools import need_linux

import occ

_ENCODINGS = {"id": "@", "void": "v", "bool": "B", "double": "d", "MTLSize": "{"}
_ENCODINGS |= {"NSInteger": "q", "NSUInteger": "Q", "error_out": "^@"}
_ENCODINGS |= {"bytes_in": "^v", "text_in": "*"}


@pytest.mark.parametrize("name", MODELS)
def test_each_device_in_the_emulator(tmp_path, name):
    need_linux("the stand-in for a Mac")
    need_coremltools()
    graph, weights, shape = MODELS[name]
    model, inputs, path = model_of(graph, weights), {"x": random(shape)}, tmp_path / "m.dylib"
    occ.CPUCompiler("apple-m1:metal:ane", METAL.pipeline).compile(model, path, inputs)
    (expected,) = run_reference(model, inputs)
    largest = np.abs(expected).max()
    np.testing.assert_allclose(run_dylib(path, inputs)["y"], expected, atol=1e-5 * largest)
    for device, call, error in (
        ("metal", "commit", 1e-5),
        ("ane", "predictionFromFeatures:error:", 2**-8),
    ):
        outputs, system = run_on_emulated_mac(path, inputs, device)
        np.testing.assert_allclose(outputs["y"], expected, atol=error * largest)
        assert system.log.count(call) == 1

    assert_signed(path)
    assert "int m_run_metal(" in path.with_suffix(".h").read_text()
    commands = path.read_bytes()[: 32 + int.from_bytes(path.read_bytes()[20:24], "little")]
    names = set(re.findall(rb"[@/][\w/.]+\.(?:dylib|framework)", commands))
    assert names == {b"@rpath/m.dylib", b"/usr/lib/libSystem.B.dylib"}


def test_the_runtime_declares_each_method_as_the_stand_in_does():
    source = "".join(x.read_text() for x in Path(occ.__file__).parent.glob("runtime/c/*"))
    declared = {
        selector: "".join(_ENCODINGS[name] for name in re.findall(r"\w+", types))
        for selector, types in re.findall(r'\nMETHOD\(\w+,\s+"(.*?)",([^)]*)\)', source)
    }
    assert declared == SIGNATURES
