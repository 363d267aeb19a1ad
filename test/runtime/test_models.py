import gc
import multiprocessing
import os
import subprocess
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import handmade
from support.handmade import SCALE, check, inputs
from support.kernel_cases import Case, given
from support.onnx_models import text_model
from support.tools import context_on

import occ
from occ.abi.element_types import ELEMENT_TYPES, numpy_dtype
from occ.abi.signature import MemoryPlan, Signature, TensorSpec
from occ.backend.artifact import Artifact
from occ.backend.cache import Cache
from occ.backend.jit import JITModel
from occ.backend.modules import KernelModule, whole_module
from occ.errors import OccError
from occ.runtime.library import CPURuntimeExecutor
from occ.runtime.model import Model
from occ.targets import TargetArch


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return handmade.build(tmp_path_factory.mktemp("library") / "model.so")


@pytest.fixture(params=["library", "jit"])
def load(request, library):
    if request.param == "library":
        return lambda threads: CPURuntimeExecutor(library, threads)
    artifact = handmade.artifact()
    return lambda threads: JITModel.of(artifact, threads, Cache())


@pytest.fixture
def model(load):
    with load(2) as model:
        yield model


@pytest.mark.parametrize("threads", [None, 1, 3, 7, 16])
def test_any_shape_on_any_number_of_threads(load, threads, monkeypatch):
    monkeypatch.setenv("OCC_OVERSUBSCRIBE", "1")
    with load(threads) as model:
        for rows in (5, 0, 1, 2, 1009, 5, 5, 40000):
            check(model, rows)


def test_an_output_whose_shape_depends_on_values(model):
    for index in (1, 1, 2, 0, 2, 2):
        check(model, index=index)


def test_describes_itself(model):
    assert model.signature == handmade.artifact().signature
    assert model.target == TargetArch.detect_host().name


def test_results_belong_to_the_caller(model):
    results = [model(*inputs(index=1).values()) for _ in range(2)]
    model(np.ones((5, 16), np.float32), np.ones((5, 16), np.float32), 2)
    model.close()
    for y, picked, _ in results:
        np.testing.assert_array_equal(y, inputs()["x"] * (SCALE - 1))
        assert picked == 20
    with pytest.raises(OccError, match="closed"):
        model.run(inputs())


def test_results_come_back_as_inputs(model):
    results = [np.ones((5, 16), np.float32)] * 2
    for _ in range(4):
        results.append(model(results[-1], results[-2], 1)[0])
    assert [y[4, 0] for y in results] == [1, 1, 2, 3, 5, 8]


def test_an_output_that_is_listed_twice_is_returned_twice():
    twice = occ.compile(text_model("g (float[2] x) => (y, y) { y = Neg(x) }"))
    x = np.float32([1, 2])
    assert np.array(twice(x=x)).tolist() == np.array(twice(x)).tolist() == [[-1, -2]] * 2


def test_inputs_in_any_layout(model):
    x = inputs()["x"]
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for same in np.asfortranarray(x), x.astype(">f4"), x[::-1].copy()[::-1], unaligned, x.tolist():
        np.testing.assert_array_equal(model(same, x, np.int64(0))[0], x * (SCALE + 1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((5, 16))}, "input 'x' is float64, but the model needs float32"),
        ({"index": 1.5}, "input 'index' is float64"),
        ({"x": [[1], [1, 2]]}, "input 'x' is not an array of float32"),
        ({"x": np.zeros(16, "f")}, r"'x' has rank 1, but the model needs rank 2 \(rows x 16\)"),
        ({"z": np.zeros((5, 3), "f")}, "'z' has shape 5 x 3, but the model needs rows x 16"),
        ({"z": np.zeros((4, 16), "f")}, "'rows' is 5 in input 'x', but 4 in input 'z'"),
        ({"index": 7}, "^node '%s%n': index 7 is not below 3 {}$"),
        ({"index": -1}, "impossible shape -1"),
        ({"index": 2**62}, "out of memory"),
        ({"w": 1}, "unknown input 'w': the model's inputs are 'x', 'z', 'index'"),
    ],
)
def test_bad_input_is_an_error_and_the_model_survives(model, change, message):
    with pytest.raises(OccError, match=message):
        model.run(inputs() | change)
    check(model)


def test_missing_inputs(model):
    with pytest.raises(OccError, match="missing input 'z', 'index'"):
        model.run({"x": inputs()["x"]})
    with pytest.raises(OccError, match="takes 3 input"):
        model(inputs()["x"])


def test_python_threads_share_a_model(model):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: check(model, n % 37, n % 3), range(600)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_and_close_a_model(model):
    def child():
        check(model, 1000)
        model.close()

    check(model, 1000)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0
    check(model, 1000)


def workers_of(model):
    before = set(os.listdir("/proc/self/task"))
    model.run(inputs(100) if isinstance(model, Model) else [*inputs(100).values()])
    return set(os.listdir("/proc/self/task")) - before


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("threads", [3, 7, 16])
def test_more_threads_than_cores_on_request(model, threads):
    assert len(workers_of(context_on(model, threads))) == threads - 1


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_follow_the_affinity_mask_and_sleep_when_idle(load):
    def state(thread):
        with open(f"/proc/self/task/{thread}/stat") as file:
            return file.read().rpartition(")")[2].split()[0]

    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert not workers_of(load(None)) | workers_of(load(4))
    finally:
        os.sched_setaffinity(0, allowed)

    with load(4) as model:
        workers = workers_of(model)
        assert len(workers) == min(4, len(allowed)) - 1
        deadline = time.monotonic() + 30
        while any(state(worker) != "S" for worker in workers):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        check(model, 100)


def test_every_element_type_passes_through():
    specs = tuple(TensorSpec(f"t{number}", number, (3,)) for number in ELEMENT_TYPES)
    copies = "".join(
        f"""
  %in{i} = call ptr @occ_input(ptr %c, i64 {i})
  %out{i} = call ptr @occ_reserve_output(ptr %c, i64 {i}, ptr @shape)
  call ptr @memcpy(ptr %out{i}, ptr %in{i}, i64 {3 * kind.size})"""
        for i, kind in enumerate(ELEMENT_TYPES.values())
    )
    text = f"""@shape = constant i64 3
declare ptr @occ_input(ptr, i64) nonlazybind
declare ptr @occ_reserve_output(ptr, i64, ptr) nonlazybind
declare ptr @memcpy(ptr, ptr, i64) nonlazybind
define void @occ_main(ptr %c) {{{copies}
  ret void
}}
"""
    plan = MemoryPlan(0, 0, 0, (), ())
    modules = [whole_module([KernelModule(text, {})])]
    artifact = Artifact(modules, TargetArch.detect_host(), Signature(specs, specs), plan, [], "m")
    given = [np.array([1, 0, 1]).astype(numpy_dtype(spec.dtype)) for spec in specs]
    for before, after in zip(given, JITModel.of(artifact, None, Cache())(*given), strict=True):
        assert (after.dtype, after.tobytes()) == (before.dtype, before.tobytes())


def test_loading_imports_no_compiler(library):
    script = (
        "import sys; from occ import CPURuntimeExecutor; CPURuntimeExecutor(sys.argv[1]);"
        "print({'llvmlite', 'torch_mlir', 'onnx', 'ml_dtypes'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, library], text=True) == "set()\n"


def test_a_model_in_a_reference_cycle_is_collected(load):
    model = load(2)
    check(model, 100)
    model.itself, gone = model, weakref.ref(model)
    del model
    gc.collect()
    assert gone() is None


def test_small_results_stay_the_callers_while_the_inputs_keep_their_shapes():
    model = occ.compile(Case("y = NonZero(x)", x=given(4)).model())
    inputs = np.float32([[1, 0, 0, 1], [0, 1, 1, 0], [1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 0]] * 2)
    for x, y in zip(inputs, [model(x) for x in inputs]):
        np.testing.assert_array_equal(y, x.nonzero())
