"""`occ compile` on GPU programs: aircc's options and file names, resuming, and bad input."""

import ctypes
import sys

import numpy as np
import pytest

import occ
from occ.backend.toolchain import Toolchain
from occ.frontends.air.frontend import AIRFrontend
from occ.frontends.common.protocol import Text
from occ.passes.gpu import air_to_gpu

COPY = """\
!y = memref<8x4xf32> func.func @copy(%x: memref<4x8xf32>, %y: !y) {
  %c1 = arith.constant 1 : index
  air.launch (%b) in (%n=%c1) args(%x=%x, %y=%y) : memref<4x8xf32>, memref<8x4xf32> {
    air.segment @s args(%x=%x, %y=%y) : memref<4x8xf32>, memref<8x4xf32> {
      %c2 = arith.constant 2 : index
      %t = memref.alloc() : memref<32xf32, 1>
      air.dma_memcpy_nd (%t[] [] [], %x[0, 0] [8, 4] [1, 8]) : (memref<32xf32, 1>, memref<4x8xf32>)
      air.herd tile (%i, %j) in (%ni=%c2, %nj=%c2) args(%t=%t, %y=%y) : memref<32xf32, 1>, !y {
        %v = affine.load %t[%i] : memref<32xf32, 1>
        air.dma_memcpy_nd (%y[] [] [], %t[] [] []) : (memref<8x4xf32>, memref<32xf32, 1>)
        air.herd_terminator
      }
      air.segment_terminator
    }
    air.launch_terminator
  }
  return
}
"""
X = np.arange(32, dtype=np.float32).reshape(4, 8)


def test_dumps_have_airccs_names_and_resume_for_any_target(command, tmp_path):
    (tmp_path / "air é.MLIR").write_bytes(b"\xef\xbb\xbf" + COPY.replace("\n", "\r\n").encode())
    options = "--target gpu --gpu-arch gfx942 --gpu-runtime HIP --tmpdir t -o output.mlir -v"
    command("compile", "air é.MLIR", *options.split())
    steps = ["step1_rocdl", "step2_outlined", "step3_gpu", "step4_binary"]
    dumps = sorted((tmp_path / "t").iterdir())
    assert [path.name for path in dumps] == [f"air é_{step}.mlir" for step in steps]

    command("compile", dumps[2], "-o", "again.mlir", "--no-dumps")
    assert (tmp_path / "again.mlir").read_text() == (tmp_path / "output.mlir").read_text()
    command("compile", "output.mlir", "-o", "library.o", "--no-dumps")
    assert b"library_run" in (tmp_path / "library.o").read_bytes()
    assert "already" in command("compile", dumps[2], "--target", "host", status=2).err

    command("compile", dumps[0], "--target", "host", "--tmpdir", "t", "-o", "cpu.so")
    np.testing.assert_array_equal(occ.load(tmp_path / "cpu.so")(X, 0 * X.T), X.T)
    steps[2:] = ["step3_threads", "step4_llvm"]
    assert sorted(x.name for x in (tmp_path / "t").iterdir()) == [f"air é_{x}.mlir" for x in steps]


def test_the_dump_before_the_first_pass_resumes(command, tmp_path):
    (tmp_path / "a.mlir").write_text(COPY)
    command("compile", "a.mlir", "--dump-passes", "--stop-after", "rocdl")
    resumed = command("opt", "a.steps/a_pass1.00_import.mlir", "--stage", "rocdl")
    assert resumed.out == command("opt", "a.mlir", "--stage", "rocdl").out


@pytest.mark.skipif(sys.platform != "linux", reason="builds an ELF library")
def test_host_code_calls_functions_of_the_program_that_loads_it(command, tmp_path):
    (tmp_path / "a.mlir").write_text("""
        llvm.func @occ_test_answer() -> i32
        func.func @main() -> (i32, memref<2xi32>) {
          %answer = llvm.call @occ_test_answer() : () -> i32
          %pair = gpu.alloc () : memref<2xi32>
          gpu.memset %pair, %answer : memref<2xi32>, i32
          return %answer, %pair : i32, memref<2xi32>
        }""")
    command("compile", "a.mlir", "--no-dumps")
    tools = Toolchain(occ.TargetArch.detect_host())
    answer = "define i32 @occ_test_answer() { ret i32 42 }"
    (tmp_path / "b.o").write_bytes(tools.compile(answer, "-emit-obj", tmp_path))
    tools.zig("ld.lld", "-shared", "b.o", "-o", "b.so", cwd=tmp_path)
    ctypes.CDLL(str(tmp_path / "b.so"), ctypes.RTLD_GLOBAL)
    assert [x.tolist() for x in occ.load(tmp_path / "a.so")()] == [42, [42, 42]]


LOAD = "%v = affine.load %t[%i] : memref<32xf32, 1>"
ERFC = f"{LOAD} %s = math.erfc %v : f32 affine.store %s, %t[%i] : memref<32xf32, 1>"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (LOAD, "air.custom @c", "9:9: air.custom is not supported"),
        (LOAD, "air.execute_terminator", "9:9: air.execute_terminator can only end the body of"),
        (LOAD, '"air.execute"() : () -> ()', "9:9: the generic form of air.execute is not"),
        (LOAD, '"other.op"() : () -> ()', "9:9: a GPU program cannot use the dialect 'other'"),
        (LOAD, "air.segment {}", "9:9: an air.segment cannot be inside an air.herd"),
        (LOAD, "air.launch_terminator", "9:9: air.launch_terminator can only end the body of"),
        (LOAD, "air.herd_terminator", "10:9: expected '}' after air.herd_terminator"),
        (LOAD, "%m = memref.alloc() : memref<1xf32> air.dma_memcpy_nd (%m[] [] [], %t[] [1] [])"
         " : (memref<1xf32>, memref<32xf32, 1>)", "9:14: a kernel cannot allocate global memory"),
        (LOAD, "[" * 300, "nested more than 200 deep"),
        ("%t[%i]", "%t[%c2]", "9:29: use of undeclared SSA value name"),
        (LOAD, 'gpu.printf "é" foo.bar', "9:24: Dialect `foo' not found"),
        ("(%ni=%c2, %nj=%c2)", "(%ni=%c2)", "8:30: 2 indices, but 1 sizes"),
        ("(%ni=%c2, %nj=%c2)", "(%ni=2, %nj=%c2)", "8:38: expected a value such as %x, but"),
        ("args(%t=%t, %y=%y)", "args(%t=%y, %y=%y)", "8:60: use of value '%y' expects"),
        ("args(%t=%t, %y=%y)", "args(%t=%t)", "8:64: 1 arguments, but 2 types"),
        ("@s args(%x=%x, %y=%y) : memref<4x8xf32>", "@s args(%x=%x, %y=%y) : !air.token",
         "4:41: air.token is not supported"),
        ("constant 2 :", "constant 33 :", "8:7: this herd needs 1089 threads"),
        ("constant 2 :", "constant 0 :", "8:7: the sizes of a herd must be positive constants"),
        ("[8, 4] [1, 8]", "[8, 3] [1, 8]", "7:7: the copy writes 32 elements, but reads 24"),
        ("[8, 4] [1, 8]", "[8, 4] [1]", "7:7: 2 sizes, but 1 strides"),
        ("%x[0, 0]", "%x[0, 1]", "7:7: the copy reaches outside memref<4x8xf32>"),
        ("%x[0, 0]", "%x[0, 0.5]", "7:44: expected a value or an integer, but found"),
        ("[1, 8])", "[1, 8]) {pad_after = [1]}", "7:63: 'pad_after' on air.dma_memcpy_nd is not"),
        (COPY[COPY.index("air.launch_t") :], "", "3:3: the body of this air.launch is never"),
    ],
)  # fmt: skip
def test_errors_name_the_place(old, new, message, tmp_path):
    assert old in COPY
    path, host = tmp_path / "bad.mlir", occ.TargetArch.detect_host()
    with pytest.raises(occ.OccError) as error:
        air_to_gpu.run(AIRFrontend().load(Text(COPY.replace(old, new), path), host))
    assert error.value.message.startswith(f"{path}:")
    assert message in error.value.message


MIXED = """func.func @f(%y: memref<8xi32>) {
  air.segment args(%y=%y) : memref<8xi32> {
    %c4 = arith.constant 4 : index
    %size = arith.constant SIZE : index
    %own = memref.alloc() : memref<1xindex, 2>
    air.herd tile (%i) in (%n=%c4) args(%own=%own) : memref<1xindex, 2> {
      %lane = gpu.lane_id
      affine.store %lane, %own[0] : memref<1xindex, 2>
    }
    air.herd tile (%i) in (%n=%size) args(%own=%own, %y=%y) : memref<1xindex, 2>, memref<8xi32> {
      %lane = affine.load %own[0] : memref<1xindex, 2>
      %is_low = arith.cmpi ult, %lane, %i : index
      scf.if %is_low {
        %old = memref.load %y[%i] : memref<8xi32>
        %new = arith.muli %old, %old : i32
        memref.store %new, %y[%i] : memref<8xi32>
      }
    }
  }
  return
}"""


@pytest.mark.parametrize(
    ("size", "message"),
    [("4", ":16:9: a tile's lanes may part ways"), ("17", "1088 threads .*reads gpu.lane_id")],
)
def test_a_herd_that_cannot_be_made_of_wavefronts(size, message, tmp_path):
    path, host = tmp_path / "bad.mlir", occ.TargetArch.detect_host()
    with pytest.raises(occ.OccError, match=message):
        air_to_gpu.run(AIRFrontend().load(Text(MIXED.replace("SIZE", size), path), host))


def test_no_part_of_a_program_gives_a_traceback(tmp_path):
    for end in range(COPY.index("air.launch"), len(COPY) - 2, 3):
        with pytest.raises(occ.OccError, match=r"cut.mlir:\d+:\d+: "):
            AIRFrontend().load(Text(COPY[:end], tmp_path / "cut.mlir"), None)


@pytest.mark.parametrize(
    ("options", "text", "message", "status"),
    [
        ("--gpu-arch sm_11", COPY, "unknown GPU 'sm_11'", 2),
        ("--gpu-arch sm_90 --gpu-runtime HIP", COPY, "sm_90 is launched through CUDA, not HIP", 2),
        ("--target gpu,host", COPY, "a library for a GPU has one target", 2),
        ("--pipeline air", COPY, "GPU, not a program in the air or gpu dialect for a CPU", 2),
        ("--target gpu -O0", COPY, "pipeline 'plain' compiles a model for a CPU", 2),
        ("--target host", COPY + COPY[21:].replace("@copy", "@other"), "--entry FUNCTION", 2),
        ("--gpu-arch sm_90", COPY.replace("<32xf32", "<13000xf32").replace("%t[] []", "%t[] [32]"),
         "a.mlir:3:3: this kernel needs 52000 bytes of sm_90's workgroup memory", 1),
        ("--target gpu", COPY.replace(LOAD, ERFC), "a kernel cannot use math.erfc on f32", 1),
    ],
    ids=lambda value: "" if "\n" in str(value) else None,
)  # fmt: skip
def test_refusals(command, tmp_path, options, text, message, status):
    (tmp_path / "a.mlir").write_text(text)
    assert message in command("compile", "a.mlir", *options.split(), status=status).err
    assert [path.name for path in tmp_path.iterdir()] == ["a.mlir"]
