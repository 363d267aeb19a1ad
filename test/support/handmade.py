"""A small model in hand-written LLVM IR that uses every call of the C runtime."""

import subprocess
from dataclasses import replace

import numpy as np

from occ.abi.signature import MemoryPlan, Signature, TensorSpec
from occ.backend import Artifact, c_header, write_output
from occ.ir.weights import Weight
from occ.targets import TargetArch
from support.tools import tool

WIDTH = 16
SCALE = np.arange(1, WIDTH + 1, dtype=np.float32)
TABLE = np.array([10, 20, 30], np.int64)

# y = x * scale + z, a task for each row; picked = table[index]; counted = zeros(index)
IR = """
declare ptr @occ_input(ptr, i64)
declare ptr @occ_sizes(ptr)
declare ptr @occ_arena(ptr)
declare ptr @occ_weights(ptr)
declare ptr @occ_reserve(ptr, i64, i64, i64, ptr)
declare ptr @occ_slot(ptr, i64)
declare ptr @occ_reserve_output(ptr, i64, ptr)
declare ptr @occ_output(ptr, i64)
declare void @occ_fail(ptr, i64, i64, i64)
declare void @occ_parallel(ptr, ptr, ptr, i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare <16 x float> @llvm.fmuladd.v16f32(<16 x float>, <16 x float>, <16 x float>)

define void @scale_row(ptr %closure, i64 %row, ptr %scratch) {
  %all = load [4 x ptr], ptr %closure, align 8
  %x = extractvalue [4 x ptr] %all, 0
  %z = extractvalue [4 x ptr] %all, 1
  %scale = extractvalue [4 x ptr] %all, 2
  %y = extractvalue [4 x ptr] %all, 3
  %x.row = getelementptr <16 x float>, ptr %x, i64 %row
  %z.row = getelementptr <16 x float>, ptr %z, i64 %row
  %y.row = getelementptr <16 x float>, ptr %y, i64 %row
  %a = load <16 x float>, ptr %x.row, align 4
  %b = load <16 x float>, ptr %scale, align 64
  %c = load <16 x float>, ptr %z.row, align 4
  %sum = call <16 x float> @llvm.fmuladd.v16f32(<16 x float> %a, <16 x float> %b, <16 x float> %c)
  store volatile <16 x float> %sum, ptr %scratch, align 64
  %back = load volatile <16 x float>, ptr %scratch, align 64
  store <16 x float> %back, ptr %y.row, align 4
  ret void
}

define void @occ_main(ptr %context) {
  %shape = alloca [2 x i64], align 8
  %sizes = call ptr @occ_sizes(ptr %context)
  %rows = load i64, ptr %sizes, align 8
  %dims = insertvalue [2 x i64] [i64 0, i64 16], i64 %rows, 0
  store [2 x i64] %dims, ptr %shape, align 8
  %reserved = call ptr @occ_reserve(ptr %context, i64 0, i64 4, i64 2, ptr %shape)
  %y = call ptr @occ_reserve_output(ptr %context, i64 0, ptr %shape)
  %x = call ptr @occ_input(ptr %context, i64 0)
  %z = call ptr @occ_input(ptr %context, i64 1)
  %weights = call ptr @occ_weights(ptr %context)
  %scale = getelementptr i8, ptr %weights, i64 64
  %c0 = insertvalue [4 x ptr] poison, ptr %x, 0
  %c1 = insertvalue [4 x ptr] %c0, ptr %z, 1
  %c2 = insertvalue [4 x ptr] %c1, ptr %scale, 2
  %c3 = insertvalue [4 x ptr] %c2, ptr %reserved, 3
  %closure = call ptr @occ_arena(ptr %context)
  store [4 x ptr] %c3, ptr %closure, align 64
  call void @occ_parallel(ptr %context, ptr @scale_row, ptr %closure, i64 %rows, i64 64)
  %slot = call ptr @occ_slot(ptr %context, i64 0)
  %bytes = mul i64 %rows, 64
  call void @llvm.memcpy.p0.p0.i64(ptr %y, ptr %slot, i64 %bytes, i1 false)

  %index.at = call ptr @occ_input(ptr %context, i64 2)
  %index = load i64, ptr %index.at, align 8
  %counted = call ptr @occ_reserve_output(ptr %context, i64 2, ptr %index.at)
  %inside = icmp ult i64 %index, 3
  br i1 %inside, label %pick, label %fail
pick:
  call void @llvm.memset.p0.i64(ptr %counted, i8 0, i64 %index, i1 false)
  %entry = getelementptr i64, ptr %weights, i64 %index
  %value = load i64, ptr %entry, align 8
  %ignored = call ptr @occ_reserve_output(ptr %context, i64 1, ptr null)
  %picked = call ptr @occ_output(ptr %context, i64 1)
  store i64 %value, ptr %picked, align 8
  ret void
fail:
  call void @occ_fail(ptr %context, i64 0, i64 %index, i64 3)
  unreachable
}
"""


def artifact(target="host", name="model", scale=SCALE, **changes):
    rows = ("rows", WIDTH)
    signature = Signature(
        (TensorSpec("x", 1, rows), TensorSpec("z", 1, rows), TensorSpec("index", 7, ())),
        (TensorSpec("y", 1, rows), TensorSpec("picked", 7, ()), TensorSpec("counted", 2, ("n",))),
    )
    plan = MemoryPlan(64, 1, 1, ("table", "scale"), ("node '%s%n': index {} is not below {} {}",))
    weights = [Weight.of("table", TABLE), Weight.of("scale", scale)]
    return replace(
        Artifact(IR, TargetArch.named(target), signature, plan, weights, name), **changes
    )


def inputs(rows=5, index=1):
    x = np.arange(rows * WIDTH, dtype=np.float32).reshape(rows, WIDTH)
    return {"x": x, "z": -x, "index": np.array(index)}


def check(model, rows=5, index=1, scale=SCALE):
    given = inputs(rows, index)
    outputs = model.run(given)
    np.testing.assert_array_equal(outputs["y"], given["x"] * scale + given["z"], strict=True)
    assert outputs["picked"] == TABLE[index]
    assert outputs["counted"].tolist() == [0] * index


def build(path, *arguments, **options):
    """Writes the model and its header, replacing an earlier file as the driver does."""
    model = artifact(*arguments, **options)
    path.unlink(missing_ok=True)
    write_output(model, path)
    path.with_name(f"{model.name}.h").write_text(c_header(model))
    return path


def run(*command, **options):
    """The output of a command that must succeed without a warning."""
    command = [tool(str(command[0])), *command[1:]]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout
