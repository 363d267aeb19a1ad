"""Core ML programs, which coremltools type-checks and an interpreter runs."""

import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from backend.test_emulated import MODELS, model_of, random
from support.apple.native import ANE, need_coremltools, on_a_mac
from support.kernel_cases import Case, given, run_together, weight
from support.onnx_models import refused, run_reference

import occ

mil = need_coremltools()

PRODUCT = Case("y = MatMul(a, b)", a=given(5, 24), b=weight(24, 9))
IMAGE, FILTERS = given(2, 4, 9, 11), weight(6, 4, 3, 3)
CASES = [
    Case("y = Conv<pads=[1,0,2,1], strides=[2,1]>(x, w, b)", x=IMAGE, w=FILTERS, b=weight(6)),
    Case("y = Conv<dilations=[2,2], group=2>(x, w)", x=IMAGE, w=weight(6, 2, 3, 2)),
    Case("y = Conv<pads=[4,4,4,4]>(x, w)", x=IMAGE, w=FILTERS),
    Case("y = Conv<strides=[3]>(x, w)", x=given(1, 4, 20), w=weight(5, 4, 4)),
    Case("y = Conv<strides=[16,16]>(x, w)", x=given(1, 2, 32, 48), w=weight(5, 2, 16, 16)),
    Case("c = Conv(x, w) y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(c)", x=IMAGE, w=FILTERS),
    Case("c = Conv(x, w) y = AveragePool<kernel_shape=[2,3]>(c)", x=IMAGE, w=FILTERS),
    Case(
        "c = Conv(x, w) s = Sigmoid(c) h = HardSwish(c) y = Concat<axis=1>(s, h, c)",
        x=IMAGE,
        w=FILTERS,
    ),
    Case("y = Gemm<transA=1, alpha=0.5>(a, b, c)", a=given(7, 7), b=weight(7, 7), c=weight(7, 1)),
    Case("y = MatMul(a, b)", a=given(3, 1, 4, 8), b=given(2, 8, 5)),
    Case("y = MatMul(a, b)", a=given(8), b=given(8)),
    Case('y = Einsum<equation="bij,jbk->kib">(a, b)', a=given(2, 3, 4), b=given(4, 2, 5)),
    Case(
        "p = MatMul(a, b) t = Less(p, z) m = Where(t, z, p) y = LogSoftmax<axis=0>(m)",
        z=0.25,
        **PRODUCT.tensors,
    ),
    Case(
        "p = MatMul(a, b) y = Slice(p, s, e, d, n)", s=[1], e=[8], d=[1], n=[3], **PRODUCT.tensors
    ),
    Case("p = MatMul(a, b) y0 = ReduceMax(p) y1 = Greater(p, z)", z=1e3, **PRODUCT.tensors),
]


def assert_half_accurate(actual, expected):
    """Each of a few operations rounds its result to 11 bits."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, atol=2**-8 * np.abs(expected * 1.0).max(), rtol=0)


def compiled(folder, model, *examples, **options):
    """The placement, and the operations of each package."""
    steps = folder / "steps"
    report = ANE.compiler().compile(model, folder / "m.so", *examples, dump_dir=steps, **options)
    functions = map(mil.load_package, sorted(steps.glob("*.mlpackage")))
    return report.devices["ane"], [{op.op_type for op in x.operations} for x in functions]


def run_in(folder, *inputs):
    return on_a_mac(lambda _: occ.load(folder / "m.so")(*inputs))


def test_operators(tmp_path):
    def compile(model, _):
        assert not compiled(tmp_path, model)[0].on_cpu
        return lambda feeds: on_a_mac(lambda _: occ.load(tmp_path / "m.so").run(feeds))

    for case, run, outputs in run_together(SimpleNamespace(compile=compile), CASES):
        for actual, expected in zip(outputs, case.expected(run)):
            assert_half_accurate(actual, expected)


@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("convolutions", {"conv", "relu", "max_pool", "reduce_mean", "linear"}),
        ("transformer", {"layer_norm", "linear", "matmul", "softmax", "gelu"}),
    ],
)
def test_a_network_is_one_program_of_whole_operators(tmp_path, name, wanted):
    graph, weights, shape = MODELS[name]
    model, x = model_of(graph, weights), random(shape)
    placement, [operations] = compiled(tmp_path, model, [x])
    assert wanted <= operations and not placement.on_cpu
    assert_half_accurate(run_in(tmp_path, x), *run_reference(model, {"x": x}))


def test_pytorch(tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(16, 2, 24, activation="gelu", batch_first=True).eval()
    x = torch.randn(2, 5, 16)
    _, [operations] = compiled(tmp_path, layer, (x,))
    assert {"layer_norm", "linear", "softmax", "gelu"} <= operations
    assert_half_accurate(run_in(tmp_path, x.numpy()), layer(x).detach().numpy())


def test_jax(tmp_path):
    jax = pytest.importorskip("jax")

    def function(x):
        return jax.nn.softmax(jax.nn.relu(x @ random((16, 24))) @ random((24, 8)))

    _, [operations] = compiled(tmp_path, function, (x := random((5, 16)),))
    assert {"linear", "softmax"} <= operations
    assert_half_accurate(run_in(tmp_path, x), np.asarray(function(x)))


def test_an_ineligible_operator_splits_the_model(tmp_path, host_as_mac):
    text = "[first] p = MatMul(a, b) [sine] s = Sin(p) [second] y = MatMul(s, c)"
    case = Case(text, a=given(5, 24, between=(-0.2, 0.2)), b=weight(24, 9), c=weight(9, 4))
    placement, packages = compiled(tmp_path, case.model())
    assert (len(packages), placement.nodes) == (2, ["first", "second"])
    assert placement.on_cpu == (("sine", "the Neural Engine has no sin"),)
    assert_half_accurate(run_in(tmp_path, *case.feeds(0).values()), *case.expected(0))
    ANE.compiler().compile(tmp_path / "steps/ane_step1_linalg.mlir", tmp_path / "m.so")
    assert_half_accurate(run_in(tmp_path, *case.feeds(0).values()), *case.expected(0))


@pytest.mark.parametrize(
    ("case", "why"),
    [
        (Case("y = MatMul(a, b)", a=given("n", 4), b=weight(4, 4)), "its sizes are symbolic"),
        (Case("y = MatMul(a, b)", a=given(1, 4), b=weight(4, 16385)), "it is over 16,384 wide"),
        (Case("y = Conv(x, w)", x=given(1, 1, 40), w=weight(2, 1, 14)), "window is over 13 wide"),
        (Case("y = Neg(x)", x=given(*[2] * 6)), "it has over 5 axes"),
        (Case("y = MatMul(a, a)", a=weight(4, 4)), "it depends only on weights"),
        (Case("y = Neg(x)", x=given(9)), "it is too little work"),
    ],
)
def test_limits(tmp_path, case, why):
    placement, packages = compiled(tmp_path, case.model())
    assert why in placement.on_cpu[0][1] and not packages


@pytest.fixture(scope="module")
def product():
    return ANE.library(PRODUCT.model())


@pytest.fixture
def cache(product, tmp_path, monkeypatch):
    monkeypatch.setenv("OCC_CACHE_DIR", str(tmp_path / "100% caché"))
    return Path(os.environ["OCC_CACHE_DIR"], "core-ml-v1")


def compiles(load):
    """How many a new process needs."""

    def work(system):
        with load() as model:
            for _ in range(2):
                assert_half_accurate(model(**PRODUCT.feeds(0)), *PRODUCT.expected(0))
        assert not system.leaks()
        return system.log.count("compileModelAtURL:error:")

    return on_a_mac(work)


def test_the_compiled_form_is_kept_and_made_again_if_damaged(product, cache):
    assert [compiles(product), compiles(product)] == [1, 0]
    [entry] = cache.iterdir()
    assert cache.stat().st_mode & 0o777 == 0o700
    (entry / "Manifest.json").unlink()
    assert [compiles(product), compiles(product)] == [1, 0]


def test_a_cache_that_others_can_write_is_refused(product, cache):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    with refused("it must be a folder that only you can write to"):
        compiles(product)


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        ("compileModelAtURL:error:", "cannot compile the model"),
        ("modelWithContentsOfURL:configuration:error:", "cannot load the model"),
        ("predictionFromFeatures:error:", "has failed"),
    ],
)
def test_a_rejection_is_an_error_that_leaves_nothing_behind(product, cache, selector, message):
    def work(system):
        system.rejections[selector] = "as the system puts it"
        with product() as model, refused(f"Core ML {message}: as the system puts it"):
            model(**PRODUCT.feeds(0))
        return system.leaks()

    assert not on_a_mac(work) and not list(cache.glob("work-*"))


def test_a_machine_without_the_engine(product):
    def work(system):
        system.has_ane = False
        with refused("this machine has no Neural Engine"):
            product()

    on_a_mac(work)
