"""What is particular to a model's kernels on a GPU. test/codegen/common has the ordinary cases."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from codegen.common.test_vector_math import FUNCTIONS, assert_accurate, sample
from codegen.cpu.test_narrow_weights import Net, dequantized, narrow_floats
from support.gpus import GPUS, PTX, REAL_GPU, VULKAN, Lavapipe, on_each_device
from support.kernel_cases import Case, check, given, weight

MATRIX_UNITS = {
    "ptx": PTX,
    "emulated-sm_90": GPUS.get("emulated-sm_90"),
    "emulated-gfx942": GPUS.get("emulated-gfx942"),
    "vulkan-mma8": Lavapipe.named("vulkan-mma8"),
}
MATRIX_UNITS = GPUS if REAL_GPU else MATRIX_UNITS


@on_each_device
def test_elementary_functions(gpu):
    x = sample()[::11]
    x = x[~((x != 0) & (abs(x) < 2.0**-100))]  # a Vulkan device may flush subnormals
    case = Case(" ".join(f"y{name} = {name}(x)" for name in FUNCTIONS), x=given("n"))
    results = gpu.compile(case.model())({"x": x})
    with np.errstate(all="ignore"):
        for name, function in FUNCTIONS.items():
            exact = function(np.float64(x))
            kept = ~((exact != 0) & (abs(exact) < 2.0**-126))
            assert_accurate(
                {f"y{name}": results[f"y{name}"][kept]}, x[kept], {name: exact[kept]}, 8
            )


@on_each_device
def test_powers(gpu):
    special = [0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, np.inf, -np.inf, np.nan]
    spread = np.random.default_rng(0).uniform(0.01, 12, 60)
    x, p = (a.ravel() for a in np.meshgrid(*[np.float32([*special, *spread])] * 2))
    results = gpu.compile(Case("yPow = Pow(x, p)", x=given("n"), p=given("n")).model())(
        {"x": x, "p": p}
    )
    with np.errstate(all="ignore"):
        assert_accurate(results, x, {"Pow": np.float64(x) ** p}, 8)


@on_each_device
def test_narrow_weights_are_decoded_in_place(gpu):
    net = Net(29)
    narrow_floats(net)
    dequantized(net, np.int8, 72, 83, block=0)
    dequantized(net, ml_dtypes.int4, 75, 83, block=16)
    net.n_bits(96, 70, zeros="packed")
    net.gguf("q4_k")
    net.check(gpu, rows=(1, 23))


@pytest.mark.parametrize("gpu", MATRIX_UNITS.values(), ids=list(MATRIX_UNITS))
@pytest.mark.parametrize(("precision", "type"), [("f16", np.float16), ("bf16", ml_dtypes.bfloat16)])
def test_matrix_instructions_give_exact_products_of_the_rounded_operands(gpu, precision, type):
    if np.dtype(type).name not in getattr(gpu.target.gpu.matrix, "types", ()):
        pytest.skip("this GPU has no such instruction")
    rounding = dict.fromkeys("ab", lambda x: x.astype(type).astype(np.float32))
    cases = [
        Case("y = MatMul(a, b)", a=given("m", 45), b=weight(45, 77))
        .at(m=[70, 9])
        .equal_to(lambda a, b: a @ b, rounding),
        Case("p = Gemm<transA=1, transB=1>(a, b) y = Relu(p)", a=given(64, 128), b=given(96, 64))
        .equal_to(lambda a, b: np.maximum(a.T @ b.T, 0), rounding),
    ]  # fmt: skip
    check(replace(gpu, precision=precision), cases)


def traffic_of(case, precision=None):
    run = replace(PTX, precision=precision).compile(case.model())
    run(case.feeds(0))
    return run.traffic


PRODUCTS = {
    "plain": Case("y = MatMul(a, b)", a=given(128, 64), b=given(64, 128)),
    "transposed": Case("y = Gemm<transA=1, transB=1>(a, b)", a=given(64, 128), b=given(128, 64)),
    "wide": Case("y = MatMul(a, b)", a=given(1024, 32), b=weight(32, 1152)),
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("precision", [None, "bf16"])
def test_products_meet_no_bank_conflict_and_round_only_when_asked(name, precision):
    traffic = traffic_of(PRODUCTS[name], precision)
    assert traffic.bank_conflicts == 0
    assert bool(traffic.matrix_instructions) == bool(precision)
    assert precision or traffic.bytes_fetched == traffic.bytes_asked


def test_attention_is_one_kernel():
    text = 's = Einsum<equation="hqd,hkd->hqk">(q, k) p = Softmax(s) y = MatMul(p, v)'
    traffic = traffic_of(Case(text, q=given(2, 64, 32), k=given(2, 96, 32), v=given(2, 96, 32)))
    assert (traffic.launches, traffic.bank_conflicts) == (1, 0)


@on_each_device
def test_attention_whose_rows_of_nan_become_zeros(gpu):
    """As PyTorch exports it. Rows are spoilt by a mask, a NaN and an infinity in turn."""
    text = """s = MatMul(q, k) m = Add(s, mask) p = Softmax(m) bad = IsNaN(p)
    w = Where(bad, zero, p) y = MatMul(w, v)"""
    tensors = {"q": given(2, 40, 16), "k": given(2, 16, 90), "v": given(2, 90, 16)}
    case = Case(text, **tensors, mask=given(40, 90), zero=0.0)
    feeds, run = case.feeds(0), gpu.compile(case.model())
    feeds["mask"][3], feeds["mask"][5, 70], feeds["mask"][7, 2] = -np.inf, np.nan, np.inf
    feeds["v"][1, 80, 4] = np.inf
    with np.errstate(all="ignore"):
        scores = np.float64(feeds["q"]) @ feeds["k"] + feeds["mask"]
        powers = np.exp(scores - scores.max(-1, keepdims=True))
        expected = np.nan_to_num(powers / powers.sum(-1, keepdims=True)) @ feeds["v"]
    np.testing.assert_allclose(run(feeds)["y"], expected, atol=2e-5)
    assert gpu is not PTX or run.traffic.launches == 1


def test_a_product_of_one_row_reads_each_narrow_weight_once():
    net = Net()
    net.n_bits(1024, 64)
    run = PTX.compile(net.model(1))
    run({"x1024": np.ones((1, 1024), np.float32)})
    assert run.traffic.launches == 1
    assert run.traffic.bytes_fetched <= 64 * 1024 * (4 + 1)  # the row, for each column, and theirs


def test_more_workgroups_than_one_axis_of_a_grid_holds():
    x = np.arange(65536 * 256 + 999).astype(np.uint8)
    run = VULKAN.compile(Case("y = BitwiseNot(x)", x=given("n", dtype="uint8")).model())
    np.testing.assert_array_equal(run({"x": x})["y"], ~x)
