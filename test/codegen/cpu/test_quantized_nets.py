"""Quantised nets stay in 8 bits from kernel to kernel, and round exactly as their models do."""

import re

import numpy as np
import onnx
import pytest
from support.kernel_cases import Case, check, given, weight
from support.machines import HOST, machine_for

import occ
from occ.passes.cpu._pairing import pair_up

CPUS = "cascadelake", "x86-64-v4", "haswell", "x86-64-v2", "neoverse-n1", "neoverse-n2"


def near_ties(scale):
    ties = np.float32((np.arange(-300, 300) + 0.5) * np.float32(scale))
    near = (ties.view(np.int32) + np.arange(-3, 4, dtype=np.int32)[:, None]).view(np.float32)
    return np.append(near, np.float32([np.inf, -np.inf, 3e38, -3e38, 0, 1e-45]))


@pytest.mark.parametrize("zero", [np.uint8(3), np.int8(-7)])
def test_rounding_without_a_division_is_exact(zero):
    scales = np.float32([3, 0.1, 0.05376, 7e-5, 1234.5, 1e-30, 0.25])
    nodes = " ".join(f"y{k} = QuantizeLinear (x{k}, s{k}, zero)" for k in range(len(scales)))
    feeds = {f"x{k}": near_ties(scale) for k, scale in enumerate(scales)}
    tensors = {name: given(len(x)) for name, x in feeds.items()}
    case = Case(nodes, zero=zero, **tensors, **{f"s{k}": s for k, s in enumerate(scales)})
    limits = np.iinfo(zero.dtype)
    for got, x, scale in zip(HOST.compile(case.model())(feeds).values(), feeds.values(), scales):
        with np.errstate(over="ignore"):
            want = (np.rint(x / scale) + zero).clip(limits.min, limits.max)
        np.testing.assert_array_equal(got, want)


def net(dtype):
    """The sums are exact, since the scales before them are powers of two. The last is not."""

    def again(name, source):
        return (
            f"{name}q = QuantizeLinear ({source}, s, z) {name} = DequantizeLinear ({name}q, s, z)"
        )

    def conv(name, source, w, attributes):
        return (
            f"{w}r = DequantizeLinear <axis = 0> ({w}, {w}s) "
            f"{name}c = Conv <{attributes}> ({source}, {w}r) {again(name, name + 'c')}"
        )

    def filters(name, *shape):
        scales = np.float32(2.0 ** -(6 + np.arange(shape[0]) % 3))
        return {name: weight(*shape, dtype="int8", between=(-64, 65)), f"{name}s": scales}

    pads = "pads = [1, 1, 1, 1]"
    text = f"""
        {again("a", "x")} {conv("b", "a", "first", f"{pads}, strides = [2, 2]")}
        pooled = MaxPool <kernel_shape = [3, 3], {pads}> (b) {again("c", "pooled")}
        {conv("d", "c", "full", pads)} {conv("e", "d", "depthwise", f"{pads}, group = 32")}
        {conv("f", "e", "point", "group = 1")} sum = Add (f, c)
        y = QuantizeLinear (sum, last, z)"""
    weights = filters("first", 32, 3, 3, 3) | filters("full", 32, 32, 3, 3)
    weights |= filters("depthwise", 32, 1, 3, 3) | filters("point", 32, 32, 1, 1)
    zero = np.array(101 if dtype == "uint8" else -20, dtype)
    return Case(text, x=given(1, 3, 13, 37), s=0.0625, last=0.375, z=zero, **weights)


@pytest.mark.parametrize("cpu", CPUS)
def test_a_net_gives_the_models_own_codes(cpu):
    check(machine_for(cpu), [net("uint8"), net("int8")])


@pytest.mark.parametrize("cpu", ["cascadelake", "haswell", "apple-m1"])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_no_kernel_stores_a_float_or_divides(command, cpu, dtype):
    onnx.save(net(dtype).model(), "net.onnx")
    dump = command("opt", "net.onnx", "--stage", "linalg", "--target", cpu).out
    results = re.findall(r"call @.* -> tensor<.*x(\w+)>", dump)
    assert set(results) <= {"i8", "i16"} and "= arith.divf" not in dump
    assert 'instruction = "fma"' not in dump


def hostile_weights(depth, columns):
    """Mostly small, as pairing needs, with runs of the extremes that must be split or parted."""
    rng = np.random.default_rng(depth)
    w = rng.integers(-20, 21, (depth, columns))
    for start, value in zip(range(0, depth - 8, 104), [-128, 127, -64, 64] * depth):
        w[start : start + 8, rng.integers(columns)] = value
    return w.astype(np.int8)


@pytest.mark.parametrize("cpu", ["haswell", "x86-64-v2", "x86-64-v4"])
def test_sums_in_16_bits_never_saturate(command, cpu):
    def product(a, b):
        case = Case("y = MatMulInteger(a, b)", a=a, b=b)
        return case.equal_to(lambda a, b: a.astype(np.int32) @ b.astype(np.int32))

    largest = given("m", 512, dtype="uint8", between=(255, 256))
    cases = [
        product(largest, hostile_weights(512, 45)).at(m=[1, 7]),
        product(given(9, 2048, dtype="int8", between=(-128, 128)), hostile_weights(2048, 16)),
        product(largest, hostile_weights(512, 45).view(np.uint8) ^ 128).at(m=[4]),
    ]
    check(machine_for(cpu), cases)
    for case in cases:
        onnx.save(case.model(), "net.onnx")
        assert "pmaddubsw" in command("opt", "net.onnx", "--stage", "linalg", "--target", cpu).out


@pytest.mark.parametrize("seed", range(8))
def test_pairs_are_safe_and_add_up_to_the_weights(seed):
    rng = np.random.default_rng(seed)
    shape = 5, (2, 3, 24, 100)[seed % 4], 16, 4
    steps = rng.normal(0, (12, 12, 16, 26)[seed % 4], shape).clip(-128, 127).astype(np.int8)
    pairs, origins = pair_up(steps)
    sums = pairs.astype(int).reshape(*pairs.shape[:-1], 2, 2)
    assert max(sums.clip(0).sum((2, 5)).max(), (-sums).clip(0).sum((2, 5)).max()) * 255 < 2**15
    restored = np.zeros(shape, int)
    np.add.at(restored, (np.arange(5)[:, None, None], origins), pairs)
    np.testing.assert_array_equal(restored, steps)


def test_paired_weights_that_are_changed_in_a_dump_are_checked(command):
    case = Case(
        "y = MatMulInteger(a, b)", a=given(4, 512, dtype="uint8"), b=hostile_weights(512, 16)
    )
    onnx.save(case.model(), "net.onnx")
    command("compile", "net.onnx", "--target", "haswell", "--stop-after", "linalg")
    with occ.compile("net.steps/step1_linalg.mlir") as model:
        assert case.fault(0, list(model.run(case.feeds(0)).values())) is None
    with open("net.steps/step1_linalg.weights", "r+b") as file:
        file.seek(2048)
        file.write(b"\x7f" * 256)
    error = command("compile", "net.steps/step1_linalg.mlir", "-o", "x.so", status=1).err
    assert "could overflow 16 bits" in error
