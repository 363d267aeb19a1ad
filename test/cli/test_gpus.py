"""The commands, on a model for a GPU."""

import json

import onnx
import pytest
from runtime.test_devices import LAYER, assert_right
from support.gpus import PTX, VULKAN, on_each_device
from support.kernel_cases import Case, given

import occ


@pytest.fixture
def model(tmp_path):
    onnx.save(LAYER.model(), tmp_path / "net.onnx")
    return "net.onnx"


@on_each_device
def test_every_dump_resumes(command, tmp_path, model, gpu):
    summary = command("compile", model, "--target", gpu.target.label).err
    assert f"for {gpu.target.label} in" in summary and "launches" in summary
    dumps = sorted(tmp_path.glob("net.steps/*.mlir"))[1:]
    stages = [path.stem.partition("_")[2] for path in dumps]
    assert stages == ["linalg", "launch", "outlined", "gpu", "binary", "llvm"]
    for dump in dumps:
        command("compile", dump, "-o", f"{dump.stem}.so", "--no-dumps")
    gpu.within(lambda: [assert_right(occ.load(f"{dump.stem}.so")) for dump in dumps])


def test_a_graph_goes_on_to_another_gpu_but_its_kernels_do_not(command, model):
    command("compile", model, "--target", "gfx942")
    command("compile", "net.steps/step1_linalg.mlir", "--target", "vulkan", "-o", "other.so")
    VULKAN.within(lambda: assert_right(occ.load("other.so")))
    refusal = command("compile", "net.steps/step2_launch.mlir", "--target", "sm_90", status=2)
    assert "gfx942" in refusal.err


def test_the_oracle_is_a_pipeline_for_the_cpu(command, model):
    refusal = command("compile", model, "--target", "vulkan", "-O0", status=2)
    assert "pipeline 'plain' compiles a model for a CPU" in refusal.err


def test_run_bench_and_verify(command, model):
    command("compile", model, "--target", "vulkan")

    def work():
        assert "ok" in command("verify", model, "--target", "vulkan", "--dim", "n=1").out
        assert "ok" in command("verify", "net.so", "--against", model).out
        assert "1x40" in command("run", "net.so").out
        assert "target      vulkan\n" in command("bench", "net.so", "--runs", "2").out

    VULKAN.within(work)


def test_verify_finds_a_library_of_another_model_wrong(command, tmp_path):
    for name in "Abs", "Neg":
        onnx.save(Case(f"y = {name}(x)", x=given(9)).model(), tmp_path / f"{name}.onnx")
    command("compile", "Abs.onnx")
    assert "FAIL" in command("verify", "Abs.so", "--against", "Neg.onnx", status=1).out
    assert "--against" in command("verify", "Abs.so", status=2).err


def test_the_summary_and_inspect_name_what_runs_on_the_cpu(command, tmp_path):
    onnx.save(Case("[root] y = Sqrt(x)", x=given(9, dtype="float64")).model(), tmp_path / "a.onnx")
    line = "on the CPU, since vulkan has no float64: root"
    assert line in command("compile", "a.onnx", "--target", "vulkan").err
    assert line in command("inspect", "a.so").out


@pytest.mark.parametrize(("gpu", "registers", "occupancy"), [(VULKAN, None, None), (PTX, 40, 0.5)])
def test_profile(command, tmp_path, monkeypatch, model, gpu, registers, occupancy):
    monkeypatch.setattr("occ.analysis.gpu_profile._PROBE_SIZES", (32, 64))
    command("compile", model, "--target", gpu.target.label, "--dim", "n=64")
    options = "--runs", "1", "--json", "--html", "page.html"
    profile = json.loads(gpu.within(lambda: command("profile", "net.so", *options).out))
    [product] = [kernel for kernel in profile["kernels"] if kernel["kernel"].startswith("matmul")]
    assert (product["calls"], product["flops"]) == (1, 2 * 64 * 32 * 40)
    assert product["time_ms"] > 0 and product["workgroup_bytes"] > 0
    assert (product["registers"], product["occupancy"]) == (registers, occupancy)
    assert "occupancy" in (tmp_path / "page.html").read_text()
