"""A small model in hand-written LLVM dialect that uses every call of the C runtime."""

import subprocess
from dataclasses import replace

import numpy as np

from occ.abi.signature import MemoryPlan, Signature, TensorSpec
from occ.backend.artifact import Artifact
from occ.backend.header import c_header
from occ.backend.modules import kernel_modules
from occ.backend.output import write_output
from occ.ir import mlir
from occ.ir.weights import Weight
from occ.targets import TargetArch
from support.tools import tool

WIDTH = 16
SCALE = np.arange(1, WIDTH + 1, dtype=np.float32)
TABLE = np.array([10, 20, 30], np.int64)

# y = x * scale + z, a task for each row; picked = table[index]; counted = zeros(index)
IR = """
!p = !llvm.ptr
!row = vector<16xf32>
!four = !llvm.array<4 x ptr>
llvm.func @occ_input(!p, i64) -> !p
llvm.func @occ_sizes(!p) -> !p
llvm.func @occ_arena(!p) -> !p
llvm.func @occ_weights(!p) -> !p
llvm.func @occ_reserve(!p, i64, i64, i64, !p) -> !p
llvm.func @occ_slot(!p, i64) -> !p
llvm.func @occ_reserve_output(!p, i64, !p) -> !p
llvm.func @occ_output(!p, i64) -> !p
llvm.func @occ_fail(!p, i64, i64, i64)
llvm.func @occ_parallel(!p, !p, !p, i64, i64)

llvm.func @scale_row(%closure: !p, %row: i64, %scratch: !p) attributes {no_inline} {
  %all = llvm.load %closure : !p -> !four
  %x = llvm.extractvalue %all[0] : !four
  %z = llvm.extractvalue %all[1] : !four
  %scale = llvm.extractvalue %all[2] : !four
  %y = llvm.extractvalue %all[3] : !four
  %x.row = llvm.getelementptr %x[%row] : (!p, i64) -> !p, !row
  %z.row = llvm.getelementptr %z[%row] : (!p, i64) -> !p, !row
  %y.row = llvm.getelementptr %y[%row] : (!p, i64) -> !p, !row
  %a = llvm.load %x.row {alignment = 4} : !p -> !row
  %b = llvm.load %scale {alignment = 64} : !p -> !row
  %c = llvm.load %z.row {alignment = 4} : !p -> !row
  %sum = llvm.intr.fmuladd(%a, %b, %c) : (!row, !row, !row) -> !row
  llvm.store volatile %sum, %scratch {alignment = 64} : !row, !p
  %back = llvm.load volatile %scratch {alignment = 64} : !p -> !row
  llvm.store %back, %y.row {alignment = 4} : !row, !p
  llvm.return
}

llvm.func @occ_main(%context: !p) {
  %0 = llvm.mlir.constant(0) : i64
  %1 = llvm.mlir.constant(1) : i64
  %2 = llvm.mlir.constant(2) : i64
  %3 = llvm.mlir.constant(3) : i64
  %4 = llvm.mlir.constant(4) : i64
  %16 = llvm.mlir.constant(16) : i64
  %64 = llvm.mlir.constant(64) : i64
  %shape = llvm.alloca %2 x i64 : (i64) -> !p
  %sizes = llvm.call @occ_sizes(%context) : (!p) -> !p
  %rows = llvm.load %sizes : !p -> i64
  %width = llvm.getelementptr %shape[1] : (!p) -> !p, i64
  llvm.store %rows, %shape : i64, !p
  llvm.store %16, %width : i64, !p
  %reserved = llvm.call @occ_reserve(%context, %0, %4, %2, %shape) : (!p, i64, i64, i64, !p) -> !p
  %y = llvm.call @occ_reserve_output(%context, %0, %shape) : (!p, i64, !p) -> !p
  %x = llvm.call @occ_input(%context, %0) : (!p, i64) -> !p
  %z = llvm.call @occ_input(%context, %1) : (!p, i64) -> !p
  %weights = llvm.call @occ_weights(%context) : (!p) -> !p
  %scale = llvm.getelementptr %weights[64] : (!p) -> !p, i8
  %empty = llvm.mlir.poison : !four
  %c0 = llvm.insertvalue %x, %empty[0] : !four
  %c1 = llvm.insertvalue %z, %c0[1] : !four
  %c2 = llvm.insertvalue %scale, %c1[2] : !four
  %c3 = llvm.insertvalue %reserved, %c2[3] : !four
  %closure = llvm.call @occ_arena(%context) : (!p) -> !p
  llvm.store %c3, %closure {alignment = 64} : !four, !p
  %task = llvm.mlir.addressof @scale_row : !p
  llvm.call @occ_parallel(%context, %task, %closure, %rows, %64) : (!p, !p, !p, i64, i64) -> ()
  %slot = llvm.call @occ_slot(%context, %0) : (!p, i64) -> !p
  %bytes = llvm.mul %rows, %64 : i64
  "llvm.intr.memcpy"(%y, %slot, %bytes) <{isVolatile = false}> : (!p, !p, i64) -> ()

  %index.at = llvm.call @occ_input(%context, %2) : (!p, i64) -> !p
  %index = llvm.load %index.at : !p -> i64
  %counted = llvm.call @occ_reserve_output(%context, %2, %index.at) : (!p, i64, !p) -> !p
  %inside = llvm.icmp "ult" %index, %3 : i64
  llvm.cond_br %inside, ^pick, ^fail
^pick:
  %zero = llvm.mlir.zero : i8
  %null = llvm.mlir.zero : !p
  "llvm.intr.memset"(%counted, %zero, %index) <{isVolatile = false}> : (!p, i8, i64) -> ()
  %entry = llvm.getelementptr %weights[%index] : (!p, i64) -> !p, i64
  %value = llvm.load %entry : !p -> i64
  %ignored = llvm.call @occ_reserve_output(%context, %1, %null) : (!p, i64, !p) -> !p
  %picked = llvm.call @occ_output(%context, %1) : (!p, i64) -> !p
  llvm.store %value, %picked : i64, !p
  llvm.return
^fail:
  llvm.call @occ_fail(%context, %0, %index, %3) : (!p, i64, i64, i64) -> ()
  llvm.unreachable
}
"""


def modules_of(text, target):
    return kernel_modules(mlir.Module.parse(text, mlir.new_context()), target)


def artifact(target="host", name="model", scale=SCALE, text=IR, **changes):
    rows = ("rows", WIDTH)
    signature = Signature(
        (TensorSpec("x", 1, rows), TensorSpec("z", 1, rows), TensorSpec("index", 7, ())),
        (TensorSpec("y", 1, rows), TensorSpec("picked", 7, ()), TensorSpec("counted", 2, ("n",))),
    )
    plan = MemoryPlan(64, 1, 1, ("table", "scale"), ("node '%s%n': index {} is not below {} {}",))
    weights = [Weight.of("table", TABLE), Weight.of("scale", scale)]
    cpu = TargetArch.named(target)
    return replace(Artifact(modules_of(text, cpu), cpu, signature, plan, weights, name), **changes)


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
