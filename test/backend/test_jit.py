import os
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.handmade import run
from support.onnx_models import floats, text_model

from occ.backend.jit import JITExecutor
from occ.errors import OccError

AXPY = """
declare float @sinf(float)
define float @axpy(ptr %x, ptr %y, float %a, i64 %i) {
  %x.i = getelementptr float, ptr %x, i64 %i
  %y.i = getelementptr float, ptr %y, i64 %i
  %value = load float, ptr %x.i
  %product = fmul float %value, %a
  store float %product, ptr %y.i
  %sine = call float @sinf(float %product)
  ret float %sine
}
"""


def test_executes_any_ir():
    x, y = np.arange(4, dtype=np.float32), np.zeros(8, np.float32)
    assert JITExecutor(AXPY).execute("axpy", x, y[::2], 0.5, 3) == pytest.approx(np.sin(1.5))
    assert y.tolist() == [0, 0, 0, 0, 0, 0, 1.5, 0]


def test_one_array_as_two_arguments():
    x, executor = np.arange(8, dtype=np.float32), JITExecutor(AXPY)
    swapped = JITExecutor(AXPY.replace("ptr %x, ptr %y", "ptr %y, ptr %x"))
    for each in executor, swapped:
        each.execute("axpy", x[::2], x[::2], 0.5, 3)
    assert x.tolist() == [0, 1, 2, 3, 4, 5, 1.5, 7]
    with pytest.raises(OccError, match="two arguments of 'axpy' overlap"):
        swapped.execute("axpy", x[::2], x[::4], 0.5, 1)


NEEDS_LIBATOMIC = """
define i256 @load(ptr %from) {
  %value = load atomic i256, ptr %from seq_cst, align 8
  ret i256 %value
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="libSystem has the function")
def test_a_call_that_llvm_adds_and_nothing_defines_is_an_error():
    script = """import sys, occ
try: occ.JITExecutor(sys.argv[1])
except occ.OccError as error: print(error)"""
    # In a process of its own, since a framework may have loaded libatomic into this one.
    assert "this process lacks" in run(sys.executable, "-c", script, NEEDS_LIBATOMIC)


def test_mistakes_are_errors():
    x, executor = np.zeros(1, np.float32), JITExecutor(AXPY)
    for mistake, message in [
        (lambda: JITExecutor("define nonsense"), "invalid LLVM IR"),
        (lambda: JITExecutor(AXPY.replace("sinf", "absent")), "'absent', which is not defined"),
        (lambda: executor.execute("other"), "no function 'other'; it has axpy"),
        (lambda: executor.execute("axpy", x), "takes 4 argument"),
        (lambda: executor.execute("axpy", x, 1, 1.0, 0), "argument 2 of 'axpy' must be an array"),
    ]:
        with pytest.raises(OccError, match=message):
            mistake()


def convert(operation, source, result, values, dtype):
    """Converts on a CPU that has no instructions for it, if this is an x86."""
    text = f"""
define void @convert(ptr %from, ptr %to, i64 %count) "target-features"="" {{
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %from.i = getelementptr {source}, ptr %from, i64 %i
  %to.i = getelementptr {result}, ptr %to, i64 %i
  %value = load {source}, ptr %from.i
  %converted = {operation} {source} %value to {result}
  store {result} %converted, ptr %to.i
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %loop, label %end
end:
  ret void
}}"""
    converted = np.empty(values.shape, dtype)
    JITExecutor(text).execute("convert", values, converted, values.size)
    return converted


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "dtype"), [("half", np.float16), ("bfloat", ml_dtypes.bfloat16)])
def test_sixteen_bit_conversions(name, dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    exact = every.astype(np.float32)
    np.testing.assert_array_equal(convert("fpext", name, "float", every, np.float32), exact)

    ties = exact[:-1] / 2 + exact[1:] / 2
    around = [np.nextafter(ties, np.float32(side)) for side in ("-inf", "inf")]
    values = np.concatenate([exact, ties, *around, np.float32([65520, 65519, 3.4e38, 1e-44])])
    expected = values.astype(dtype).astype(np.float32)
    for source, wide in ("float", values), ("double", values.astype(np.float64)):
        narrow = convert("fptrunc", source, name, wide, dtype)
        np.testing.assert_array_equal(narrow.astype(np.float32), expected)


# It calls the runtime, and LLVM adds calls of its own for the remainder and for the loop's copies.
CALLS_FAR = """g (float[N, 24] x, float[24, 24] w, int64 turns) => (y) {
    product = MatMul(x, w)
    divisor = Constant<value_float = 0.75>()
    rest = Mod<fmod = 1>(x, divisor)
    total = Loop(turns, "", rest) <body = b (int64 i, bool go, float[N, 24] a) => (on, next) {
        on = Identity(go)
        next = Add(a, product)
    }>
    y = Relu(total)
}"""


@pytest.mark.parametrize(
    ("target", "triple"),
    [("apple-m1", "arm64-apple-darwin23.0.0"), ("aarch64", "aarch64-unknown-linux-gnu")],
)
def test_arm_hosts_reach_far_functions(tmp_path, target, triple):
    if sys.platform == "darwin" and "linux" in triple:
        pytest.skip("LLVM on a Mac strips the underscores of ELF's names too")
    x, w = floats(7, 24), floats(24, 24)
    onnx.save(text_model(CALLS_FAR), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=x, w=w, turns=2)
    script = Path(__file__).with_name("far_jit.py")
    environment = os.environ | {"PYTHONPATH": str(script.parents[1])}
    arguments = target, triple, "m.onnx", "in.npz", "out.npz"
    run(sys.executable, script, *arguments, cwd=tmp_path, env=environment)
    error = np.load(tmp_path / "out.npz")["y"] - np.maximum(np.fmod(x, 0.75) + 2 * x @ w, 0)
    assert (np.abs(error) < 1e-6 * (1 + 2 * np.abs(x) @ np.abs(w))).all()
