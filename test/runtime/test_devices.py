"""A model's memory, state and failures on a GPU."""

import ctypes
import gc
import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from runtime.test_state import ATTENTION, RULE, TABLE, check_steps, feeds, tokens
from support.gpus import PTX, VULKAN, on_each_device
from support.kernel_cases import Case, check, given, weight
from support.onnx_models import refused, text_model
from support.stand_in_driver import with_driver

import occ
from occ.runtime.calls import _Tensor
from occ.runtime.device_tensors import _DLTensor, _pointer_in

LAYER = Case(
    "rows = Gather(table, ids) product = MatMul(rows, w) y = Softmax(product)",
    table=weight(50, 32),
    ids=given("n", dtype="int64", between=(0, 50)),
    w=weight(32, 40),
).at(n=[9, 70, 0, 1])


@cache
def layer(target):
    return occ.CPUCompiler(target).jit(LAYER.model())


def assert_right(model, run=0):
    assert LAYER.fault(run, list(model.run(LAYER.feeds(run)).values())) is None


@on_each_device
def test_one_library_takes_any_size_and_survives_a_bad_index(gpu):
    model = layer(gpu.target)

    def work():
        for run in 0, 0, 0, 1, 2, 3:
            assert_right(model, run)
        with refused("index 50 is out of range"):
            model([3, 50, 4])
        with refused(f"index {1 << 40} is out of range"):
            model([1 << 40])
        assert_right(model)

    gpu.within(work)


@on_each_device
def test_a_cache_grows_rewinds_and_outlasts_a_failed_run(gpu):
    model, x = gpu.compiler().jit(text_model(ATTENTION), state=RULE), tokens(140)

    def work():
        context = model.context()
        check_steps(context, x, [1, 63, 64, 65, 130])
        with refused("index 999 is out of range"):
            context.run(feeds(x + 1, 130, 140, pick=999))
        check_steps(context, x, [131], start=130)
        context.run(feeds(np.full_like(x, np.nan), 0, 9))
        context.rewind(60)
        check_steps(context, x, [61, 100], start=60)
        context.reset()
        check_steps(context, tokens(9, batch=3), [4, 9])

    gpu.within(work)


def test_state_that_is_overwritten_in_place():
    model = VULKAN.compiler().jit(text_model(TABLE), state="next=table")

    def work():
        context, ones = model.context(), np.ones((1, 8), np.float32)
        return [
            context([[row]], ones * row, [pick])[0, 0] for row, pick in ((1, 0), (2, 1), (3, 2))
        ]

    assert VULKAN.within(work) == [0, 1, 2]


def test_threads_share_a_device():
    model = layer(VULKAN.target)

    def work():
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda run: assert_right(model, run % 4), range(40)))

    VULKAN.within(work)


@on_each_device
def test_shapes_and_branches_that_depend_on_data(gpu):
    text = (
        "big = Greater(x, zero) where = NonZero(big) y0 = Mul(where, where) y1 = Compress(x, big)"
    )
    loop = """y = Loop<body = step (int64 i, bool c, float[5] a) => (bool more, float[5] b) {
        b = Add(a, a) total = ReduceSum<keepdims=0>(b) more = Less(total, limit) }>(most, go, x)"""
    bounds = {"limit": 99.0, "most": 20, "go": np.True_}
    cases = [
        Case(text, x=given("n"), zero=0.0).at(n=[40, 3, 300]),
        Case(loop, x=given(5, between=(0, 1)), **bounds),
    ]
    for case in cases:
        run = gpu.compile(case.model())
        for k in range(len(case.runs)):
            assert case.fault(k, list(run(case.feeds(k)).values())) is None


def test_what_has_no_form_on_the_gpu_runs_on_the_cpu_and_is_named():
    text = (
        "a = MatMul(x, w) b = Cast<to=11>(a) [root] c = Sqrt(b) d = Cast<to=1>(c) y = MatMul(d, w)"
    )
    case = Case(text, x=given(20, 16, between=(0, 1)), w=weight(16, 16, between=(0, 1)))
    check(VULKAN, [case])
    assert ("root", "vulkan has no float64") in VULKAN.compiler().jit(case.model()).metadata.on_cpu
    assert not PTX.compiler().jit(case.model()).metadata.on_cpu


def test_a_check_on_the_device_guards_a_node_on_the_cpu():
    case = Case("y = Gather(x, ids)", x=given(9, 4, dtype="float64"), ids=given(3, dtype="int64"))
    with refused("is out of range"):
        VULKAN.compile(case.model())(case.feeds(0) | {"ids": np.int64([1, 1 << 40, 2])})


def test_a_kernel_with_more_operands_than_push_constants_hold():
    operands = {f"x{k}": given(3, 5) for k in range(40)}
    check(VULKAN, [Case(f"y = Sum({', '.join(operands)})", **operands)])


def test_a_weight_larger_than_a_bound_buffer():
    """Lavapipe binds at most 128 MiB."""
    table = np.arange(35_000_000, dtype=np.int32).reshape(-1, 100)
    case = Case("y = Gather(table, ids)", table=table, ids=given(3, dtype="int64"))
    ids = np.int64([0, 340_000, -1])
    np.testing.assert_array_equal(VULKAN.compile(case.model())({"ids": ids})["y"], table[ids])


@pytest.mark.parametrize(("target", "runtime"), [("sm_90", "CUDA"), ("gfx942", "HIP")])
def test_a_warm_run_is_one_replay_and_a_closed_model_holds_nothing(target, runtime, capfd):
    compiler = occ.CPUCompiler(f"host:{target}")
    model = compiler.jit(Case("y = MatMul(x, w)", x=given(9, 32), w=weight(32, 40)).model())

    def work(driver):
        for run in range(3):
            driver.variable("is_quiet").value = run < 2
            model(np.ones((9, 32), np.float32))
        driver.variable("is_quiet").value = 1
        model.close()
        gc.collect()
        return driver.variable("live").value

    assert with_driver(work, runtime) == 0
    calls = re.findall(r"^(?:cu|hip)(?!Ctx)(\w+)", capfd.readouterr().out, re.MULTILINE)
    assert calls == ["GraphLaunch", "StreamSynchronize"]


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ("cuMemAlloc_v2", 2),
        ("cuMemHostAlloc", 2),
        ("cuModuleLoadData", 218),
        ("cuLaunchKernel", 700),
    ],
)
def test_a_failed_call_to_cuda_is_an_error_that_leaves_the_model_usable(call, status):
    model = layer(PTX.target)

    def work(driver):
        driver.fail(call, status)
        with refused(f"{call} failed with error {status}: as the driver puts it"):
            assert_right(model)
        driver.fail("", 0)
        assert_right(model)

    with_driver(work)


class OnDevice:
    """Another library's tensor in CUDA's memory."""

    def __init__(self, driver, array):
        self.array, self.address, self.device = array, driver.upload(array), "cuda:0"

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream):
        assert stream == 1  # the default stream, which a run waits for
        capsule = self.array.__dlpack__()
        _DLTensor.from_address(_pointer_in(capsule, b"dltensor")).data = self.address
        return capsule


def test_a_tensor_on_the_device_is_used_where_it_is(capfd):
    model, ids = layer(PTX.target), LAYER.feeds(0)["ids"]

    def work(driver):
        expected, tensor = model(ids), OnDevice(driver, ids)
        driver.variable("is_quiet").value = 0
        np.testing.assert_array_equal(model(tensor), expected)
        driver.variable("is_quiet").value = 1
        driver.variable("ordinal_of_memory").value = 1  # another GPU's, which is copied
        np.testing.assert_array_equal(model(tensor), expected)
        with refused("input 'ids' is int32, but the model needs int64"):
            model(OnDevice(driver, np.int32(ids)))
        with refused("must be contiguous"):
            model(OnDevice(driver, ids[::2]))
        with refused("must be moved to the CPU"):
            layer("host")(tensor)

    with_driver(work)
    sizes = re.findall(r"cuMemcpyAsync\(device\d+, \w+, (\d+)", capfd.readouterr().out)
    assert sizes == ["32"]  # which clears the status of the checks


def test_an_output_on_the_device_is_written_where_it_is(tmp_path):
    occ.CPUCompiler("sm_90").compile(Case("y = Neg(x)", x=given(8)).model(), tmp_path / "m.so")

    def work(driver):
        api, shape, x = (
            ctypes.CDLL(str(tmp_path / "m.so")),
            (ctypes.c_int64 * 1)(8),
            np.ones(9, "f"),
        )
        api.m_create.restype = ctypes.c_void_p
        context, found = ctypes.c_void_p(api.m_create(1)), []
        for offset in 0, 4:  # kernels cannot use the second, which is not aligned
            a, b = (_Tensor(driver.upload(x) + offset, 1, 1, shape) for _ in range(2))
            assert api.m_run(context, ctypes.byref(a), ctypes.byref(b)) == 0
            found += driver.bytes_at(b.data, 32).view("f").tolist()
        return found

    assert with_driver(work) == [-1] * 16


def test_a_context_that_has_run_refuses_to_run_after_a_fork():
    model = layer(VULKAN.target)

    def in_grandchild():
        with refused("cannot run after a fork"):
            assert_right(model)

    VULKAN.within(lambda: assert_right(model) or VULKAN.within(in_grandchild))


def test_no_driver_is_an_error():
    if os.environ.get("OCC_TEST_GPU"):
        pytest.skip("this machine has a driver")
    with refused("no HIP driver: libamdhip64"):
        assert_right(layer("host:gfx942"))
