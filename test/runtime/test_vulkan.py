"""What a library asks of Vulkan, and how it fails when Vulkan does."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from runtime.test_devices import LAYER, assert_right, layer
from runtime.test_state import ATTENTION, RULE
from support.gpus import LAVAPIPE, VULKAN, lavapipe_environment, on_lavapipe
from support.kernel_cases import Case, given, weight
from support.onnx_models import refused, text_model
from support.stand_in_vulkan import with_loader

import occ
from occ.backend.toolchain import Toolchain


def test_a_warm_run_is_one_submission_with_nothing_made_or_recorded():
    model, names = layer(VULKAN.target), ("QueueSubmit", "AllocateMemory", "BeginCommandBuffer")

    def work(loader):
        assert_right(model)
        before = loader.calls(*names)
        assert_right(model)
        warm = loader.calls(*names)
        assert_right(model.context())  # which shares the device and the weights
        return (
            [b - a for a, b in zip(before, warm)],
            loader.calls("CreateDevice", "QueueSubmit"),
            warm,
        )

    more, (devices, submissions), warm = with_loader(work)
    assert more == [1, 0, 0]
    assert (devices, submissions) == (1, warm[0] + 1)


@pytest.mark.parametrize(
    ("call", "result", "message"),
    [
        ("CreateInstance", -9, "no Vulkan driver"),
        ("EnumeratePhysicalDevices", -3, "no Vulkan device"),
        ("CreateDevice", -3, "vkCreateDevice failed with error -3"),
        ("AllocateMemory", -2, "out of device memory"),
        ("CreateComputePipelines", -1, "out of host memory"),
        ("GetPhysicalDeviceFeatures2", 1, r"lacks the shaderInt64 that kernel \w+ needs"),
        ("QueueSubmit", -4, "is lost: make a new context"),
    ],
)
def test_a_failure_is_an_error_that_a_new_context_recovers_from(call, result, message):
    model = VULKAN.compiler().jit(LAYER.model())

    def work(loader):
        loader.answer(call, result)
        with model.context() as context, pytest.raises(occ.OccError, match=message):
            assert_right(context)
        loader.answer(call, 0)
        assert_right(model.context())

    with_loader(work)


@pytest.mark.parametrize(("choice", "message"), [("1", "the devices are 0 to 0"), ("x", "is 'x'")])
def test_a_wrong_choice_of_device(choice, message):
    with refused(message):
        on_lavapipe(lambda: assert_right(layer(VULKAN.target)), OCC_VULKAN_DEVICE=choice)


PRODUCT = Case(
    "c = Conv<pads=[1,1,1,1]>(x, w) y = Softmax(c)", x=given(1, 16, 9, 9), w=weight(32, 16, 3, 3)
)


def test_matrices_that_the_device_lacks():
    model = occ.CPUCompiler("host:vulkan-mma16", precision="f16").jit(PRODUCT.model())
    with refused("lacks the cooperative matrices of the target's size"):
        on_lavapipe(lambda: model.run(PRODUCT.feeds(0)))


def test_the_validation_layers_are_silent(tmp_path):
    occ.CPUCompiler("vulkan").compile(
        text_model(ATTENTION), tmp_path / "0.so", state=RULE, dims={"T": 20}
    )
    occ.CPUCompiler("vulkan-mma8", precision="f16").compile(PRODUCT.model(), tmp_path / "1.so")
    environment = os.environ | lavapipe_environment()
    environment |= {"LD_LIBRARY_PATH": f"{LAVAPIPE}/lib", "VK_LOADER_DEBUG": "layer"}
    environment |= {"VK_LAYER_PATH": f"{LAVAPIPE}/share/vulkan/explicit_layer.d"}
    environment |= {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation"}
    environment |= {"VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true"}
    for library in tmp_path.glob("*.so"):
        command = sys.executable, "-m", "occ", "bench", library, "--runs", "1", "--warmup", "1"
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert 'Insert instance layer "VK_LAYER_KHRONOS_validation"' in done.stderr
        assert not re.search("Validation (Error|Warning)|VUID", done.stdout + done.stderr)


def test_our_declarations_give_the_same_code_as_the_real_header(tmp_path):
    lavapipe_environment()
    folder = shutil.copytree(Path(occ.__file__).parent / "runtime/c", tmp_path / "c")
    tools = Toolchain(occ.TargetArch.detect_host())

    def assembly():
        flags = "-O1", "-g0", "-fno-strict-aliasing", "-DOCC_VULKAN", f"-I{LAVAPIPE}/include"
        tools.zig("cc", *flags, "-S", "gpu_model.c", "-o", "model.s", cwd=folder)
        return sorted((folder / "model.s").read_text().splitlines())  # a few are reordered

    ours = assembly()
    (folder / "vulkan_api.h").write_text("#include <vulkan/vulkan_core.h>\n")
    assert ours == assembly()
