"""However a compile ends, the previous output is intact and no scratch file is left."""

import errno
import faulthandler
import os
import re
import resource
import subprocess
from pathlib import Path

import pytest
from support.layer_model import OCC, contents, save_layer

from occ.errors import OccError
from occ.ir import mlir
from occ.ir.translate import to_llvm_ir


@pytest.fixture
def previous(command):
    command("compile", save_layer(), "-o", "layer.so", "--stop-after", "linalg")
    Path("layer.so").write_text("the previous library")
    save_layer(seed=2)
    return outputs()


def outputs():
    return {k: v for k, v in contents().items() if "failed" not in k and k != "extra.toml"}


def abort(program):
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.abort()


def divide_by_zero(program):
    return 1 // 0


@pytest.mark.parametrize(
    ("extra", "cause"),
    [(abort, "crashed (SIGABRT)"), (divide_by_zero, "internal error: ZeroDivisionError")],
)
def test_a_breakdown_names_the_stage_and_a_dump_that_reproduces_it(
    command, previous, pipeline_with, extra, cause
):
    pipeline = pipeline_with(extra, "llvm")
    error = command("compile", "layer.onnx", "--pipeline", pipeline, "--no-cache", status=1).err
    assert "in stage 'llvm', at extra" in error and cause in error
    assert outputs() == previous
    dump = re.search(r"occ compile (\S+)", error)[1]
    assert dump == "layer.steps/failed/step2_vector.mlir"
    assert cause in command("compile", dump, status=1).err

    command("compile", "layer.onnx", "--stop-after", "linalg")
    assert not Path("layer.steps/failed").exists()


def test_a_full_disk(command, previous, pipeline_with):
    def fill_disk(program):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    pipeline = pipeline_with(fill_disk, "llvm")
    error = command("compile", "layer.onnx", "-o", "layer.so", "--pipeline", pipeline, status=1).err
    assert "layer.so: cannot write: No space left" in error
    assert outputs() == previous


def test_a_file_that_cannot_grow(previous):
    limited = ["sh", "-c", 'ulimit -f 1 && exec "$@"', "sh", *OCC, "compile", "layer.onnx"]
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(limited, capture_output=True, text=True, env=environment)
    assert done.returncode == 1 and "cannot write: File too large" in done.stderr
    assert contents() == previous


def test_operations_that_llvm_cannot_translate_are_listed():
    text = "llvm.func @f(%x: f32) { %0 = math.erf %x : f32  %1 = arith.negf %0 : f32  llvm.return }"
    with pytest.raises(OccError, match=r"outside the LLVM dialect: arith\.negf, math\.erf"):
        to_llvm_ir(mlir.ir.Module.parse(text, mlir.new_context()))
