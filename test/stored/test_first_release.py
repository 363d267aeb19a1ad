"""Files that release 0.1.0 wrote still open, and give the results that it gave.

Never write these files again with a later occ. They were made by:

    occ compile words.onnx --target x86-64:linux -o words.so --dump-dir dumps
    occ compile words.onnx --target x86-64:linux -o external.so --weights external
    occ compile words.onnx --target x86-64:linux --dump-passes --dump-dir passes
    occ compile image.onnx --target x86-64:linux --stop-after linalg --dump-dir winograd
    occ pipelines NAME > NAME.toml
"""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.tools import in_full_suite

import occ
from occ.targets.host import host_arch, host_os

STORED = Path(__file__).with_name("Inputs")
runs_here = pytest.mark.skipif(
    (host_arch(), host_os()) != ("x86_64", "linux"), reason="the file holds code for x86-64 Linux"
)


def assert_as_stored(model, name="words"):
    arrays = np.load(STORED / f"{name}.npz")
    np.testing.assert_allclose(model(arrays["input"]), arrays["output"], rtol=1e-5)


@runs_here
@pytest.mark.parametrize("name", ["words.so", "external.so"])
def test_a_library_runs_and_reports_a_bad_input(name):
    model = occ.load(STORED / name, threads=2)
    assert model.signature.inputs[0].shape == ("batch",)
    with pytest.raises(occ.OccError, match="embed"):
        model(np.int64([6]))
    assert_as_stored(model)


@pytest.mark.parametrize("name", ["words.so", "dumps/step3_llvm.mlir"])
def test_a_file_is_described_on_any_machine(command, name):
    facts = json.loads(command("inspect", STORED / name, "--json").out)
    assert facts["target"].startswith("x86-64") and facts["outputs"][0]["shape"] == ["batch", 4]


@pytest.mark.parametrize(
    "name",
    [
        "passes/pass1.00_import.mlir",
        "passes/pass1.14_fold-constants.mlir",
        "passes/pass1.22_fuse-tails.mlir",
        "dumps/step1_linalg.mlir",
    ],
)
def test_an_early_dump_resumes_on_any_machine(name):
    assert_as_stored(occ.compile(STORED / name))


@runs_here
@pytest.mark.parametrize("name", ["step2_vector.mlir", "step3_llvm.mlir"])
def test_a_lowered_dump_resumes(tmp_path, name):
    occ.CPUCompiler().compile(STORED / "dumps" / name, tmp_path / "resumed.so")
    model = occ.load(tmp_path / "resumed.so")
    with pytest.raises(occ.OccError, match="embed"):
        model(np.int64([6]))
    assert_as_stored(model)


def test_a_dump_of_a_winograd_convolution_resumes():
    assert_as_stored(occ.compile(STORED / "winograd/step1_linalg.mlir"), "image")


@pytest.mark.parametrize("pipeline", ["default.toml", "plain.toml"])
@pytest.mark.parametrize("name", ["words", in_full_suite("image")])
def test_a_pipeline_file_compiles(pipeline, name):
    assert_as_stored(occ.compile(STORED / f"{name}.onnx", pipeline=STORED / pipeline), name)


@runs_here
def test_a_program_written_for_the_stored_header_links_a_new_library(command):
    command("compile", STORED / "words.onnx", "-o", "words.o", "--no-dumps")
    shutil.copyfile(STORED / "words.h", "words.h")
    Path("main.c").write_text("""
        #include <stdio.h>
        #include "words.h"
        int main(void) {
            int64_t id = 5, one = 1;
            occ_tensor in = {&id, OCC_INT64, 1, &one}, out = {0};
            words_context *context = words_create(1);
            if (words_run(context, &in, &out) != OCC_OK) return 1;
            for (int k = 0; k < 4; k++) printf("%.9g ", ((float *)out.data)[k]);
            words_destroy(context);
        }""")
    subprocess.run(["cc", "main.c", "words.o", "-pthread", "-lm", "-o", "main"], check=True)
    row = np.float32(subprocess.check_output("./main").split())
    np.testing.assert_allclose(row, np.load(STORED / "words.npz")["output"][0], rtol=1e-5)
