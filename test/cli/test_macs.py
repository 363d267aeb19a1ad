"""The commands, on a model for a Mac's devices."""

import onnx
import pytest
from support.apple.native import need_coremltools, on_a_mac
from support.kernel_cases import Case, given, weight

TEXT = "[wave] s = Sin(x) [product] p = MatMul(s, w) [limit] y = Relu(p)"
NET = Case(TEXT, x=given(64, 32), w=weight(32, 2048))


@pytest.fixture
def model(tmp_path):
    onnx.save(NET.model(), tmp_path / "net.onnx")
    return "net.onnx"


def test_the_summary_the_dumps_and_inspect(command, tmp_path, model):
    summary = command("compile", model, "--target", "apple-m1:metal:ane").err
    for text in summary, command("inspect", "net.dylib").out:
        assert "metal, in 1 launch: product, limit" in text
        assert "ane, in 1 subgraph: product, limit" in text
        assert "since the Neural Engine has no sin: wave" in text
    steps = tmp_path / "net.steps"
    assert "simdgroup_multiply_accumulate" in (steps / "metal_step5_source.metal").read_text()
    assert (steps / "ane_subgraph0.mlpackage/Manifest.json").is_file()
    command("compile", steps / "metal_step2_launch.mlir", "-o", "resumed.dylib", "--no-dumps")
    command("compile", model, "--target", "apple-m1")
    assert not [*steps.glob("metal_*"), *steps.glob("ane_*")]


def test_an_edited_source_file_is_never_replaced_or_removed(command, tmp_path, model):
    command("compile", model, "--target", "apple-m1:metal")
    source = tmp_path / "net.steps/metal_step5_source.metal"
    source.write_text(edited := "// mine\n" + source.read_text())
    assert source.name in command("compile", model, "--target", "apple-m1:metal", status=1).err
    command("compile", model, "--target", "apple-m1")
    assert source.read_text() == edited


def test_verify_and_bench_on_each_device(command, model, host_as_mac):
    need_coremltools()
    command("compile", model, "--target", "host:metal:ane", "--no-dumps")

    def work(system):
        for device, call in ("metal", "commit"), ("ane", "predictionFromFeatures:error:"):
            system.log.clear()
            assert "ok" in command("verify", "net.so", "--against", model, "--device", device).out
            command("bench", "net.so", "--device", device, "--runs", "1")
            assert system.log.count(call) >= 2
        assert "ok" in command("verify", model, "--device", "ane").out

    on_a_mac(work)
    assert (
        "this machine has no Metal" in command("run", "net.so", "--device", "metal", status=1).err
    )
