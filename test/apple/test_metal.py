"""Metal's source and the calls to it, run through the stand-in."""

import re
from dataclasses import replace

import numpy as np
import pytest
from codegen.cpu.test_narrow_weights import Net, narrow_floats
from properties.random_graphs import RandomGraph
from runtime.test_devices import LAYER, assert_right
from runtime.test_state import ATTENTION, RULE, check_steps, feeds, tokens
from support.apple.native import HOST, METAL, on_a_mac
from support.kernel_cases import Case, check, given, weight
from support.language_models import saved_decoder, token_ids
from support.onnx_models import refused, text_model
from support.tools import only_in_full_suite

import occ

PRODUCT = Case("y = MatMul(a, b)", a=given(40, 96), b=weight(96, 72))
BESIDE = replace(METAL, target=replace(HOST, devices=("metal",)))


@pytest.fixture(scope="module")
def layer():
    return METAL.library(LAYER.model())


@only_in_full_suite
def test_random_graphs():
    check(METAL, [RandomGraph(seed).case() for seed in range(5000, 5004)])


def test_narrow_weights_are_decoded_in_place():
    net = Net(29)
    narrow_floats(net)
    net.n_bits(96, 70, zeros="packed")
    net.check(METAL, rows=(1, 23))


def test_matrices_of_float16():
    rounding = dict.fromkeys("ab", lambda x: x.astype(np.float16).astype(np.float32))
    case = Case("y = MatMul(a, b)", a=given(70, 45), b=weight(45, 77))
    check(replace(METAL, precision="f16"), [case.equal_to(lambda a, b: a @ b, rounding)])


@only_in_full_suite
def test_a_decoder_of_4_bits_gives_the_logits_of_the_cpu(tmp_path):
    saved_decoder(tmp_path, num_hidden_layers=1)
    load = replace(BESIDE, quantize="int4", precision="f32").library(tmp_path)

    def logits(device, log):
        context, ids, found = load(device).context(), token_ids(71), []
        for start, end in (0, 69), (69, 70), (70, 71):
            log.clear()
            found.append(context(ids[:, start:end]))
        return found, log.count("commit")

    found, submissions = on_a_mac(lambda system: logits("metal", system.log))
    np.testing.assert_allclose(found, logits("cpu", [])[0], atol=1e-4)
    assert submissions == 1


def test_removing_a_barrier_gives_wrong_numbers():
    load = METAL.library(PRODUCT.model())

    def fault(system, barriers):
        system.edit_source = lambda text: re.sub(r"threadgroup_barrier.*", "", text, count=barriers)
        return PRODUCT.fault(0, [load()(**PRODUCT.feeds(0))])

    assert on_a_mac(lambda system: fault(system, -1)) is None
    assert on_a_mac(lambda system: fault(system, 1))


def test_a_warm_run_shares_no_new_memory_and_submits_once(layer):
    def work(system):
        with layer() as model:
            for run in 1, 0, 2, 3:
                assert_right(model, run)
            with refused("index 50 is out of range"):
                model([3, 50, 4])
            system.log.clear()
            assert_right(model)
        return system.log, system.leaks()

    log, leaks = on_a_mac(work)
    assert log.count("commit") == 1 and not [x for x in log if x.startswith("new")]
    assert not leaks


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("newLibraryWithSource:options:error:", r"Metal rejects kernel \w+: as the system puts it"),
        ("newComputePipelineStateWithFunction:error:", "Metal rejects kernel .*: as the system"),
        ("commit", "the GPU has failed: as the system puts it"),
    ],
)
def test_a_rejection_is_an_error_that_leaves_the_model_usable(layer, selector, message):
    def work(system):
        with layer() as model:
            system.rejections[selector] = "as the system puts it"
            with pytest.raises(occ.OccError, match=message):
                assert_right(model)
            system.rejections.clear()
            assert_right(model)
        return system.leaks()

    assert not on_a_mac(work)


def test_the_default_device_and_those_that_are_missing():
    load = BESIDE.library(PRODUCT.model())

    def without_metal(system):
        system.has_metal = False
        with refused("this machine has no Metal device"):
            load("metal")
        return load().device

    assert on_a_mac(lambda _: load().device) == "metal"
    assert on_a_mac(without_metal) == load().device == "cpu"
    with refused("this machine has no Metal"):
        load("metal")
    with refused("no code for the device 'ane', only for cpu, metal"):
        load("ane")
    with refused("unknown device 'npu'"):
        load("npu")


def test_a_cache_grows_and_rewinds():
    load, x = METAL.library(text_model(ATTENTION), state=RULE), tokens(70)

    def work(_):
        context = load().context()
        check_steps(context, x, [1, 64, 66])
        with refused("index 999 is out of range"):
            context.run(feeds(x + 1, 66, 70, pick=999))
        context.rewind(60)
        check_steps(context, x, [61, 70], start=60)

    on_a_mac(work)


def test_the_cpu_takes_what_is_too_small_to_launch(tmp_path):
    text = "a = Softmax(x) [large] b = MatMul(a, w) y = ArgMax<axis=1>(b)"
    case = Case(text, x=given(64, 16), w=weight(16, 4096))
    sharing = occ.CPUCompiler(HOST.on("metal"))
    placement = sharing.compile(case.model(), tmp_path / "a.so").devices["metal"]
    assert "large" in placement.nodes
    assert ("Softmax_0", "a launch would cost more than it saves") in placement.on_cpu
    assert not sharing.compile(PRODUCT.model(), tmp_path / "b.so").devices["metal"].nodes
    found = on_a_mac(lambda _: occ.load(tmp_path / "a.so")(**case.feeds(0)))
    assert case.fault(0, [found]) is None
