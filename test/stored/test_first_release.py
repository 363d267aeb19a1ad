"""Files that release 0.1.0 wrote still open, and give the results that it gave.

Never write these files again with a later occ. They were made by:

    occ compile words.onnx --target x86-64:linux -o words.so --dump-dir dumps
    occ compile words.onnx --target x86-64:linux -o external.so --weights external
    occ compile words.onnx --target x86-64:linux --dump-passes --dump-dir passes
    occ compile image.onnx --target x86-64:linux --stop-after linalg --dump-dir winograd
    occ compile NAME.onnx --target CPU:linux --stop-after linalg -o kernels/NAME_CPU.mlir
    occ compile reverse.mlir --target gfx942 --dump-passes --dump-dir air  (and x86-64:linux)
    occ compile reverse.mlir --target gfx942 --pipeline air.toml --stop-after outlined \\
        -o air/own_pipeline.mlir
    occ pipelines NAME > NAME.toml

bf16.onnx was compiled with --precision bf16.
"""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.emulators import run_under_qemu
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


# Each dump has symbolic sizes and packed operands. With it is an instruction that its kernels use.
KERNELS = {
    "attention_haswell": "vfmadd",
    "int8_haswell": "vpmaddwd",
    "int8_cascadelake": "vpdpbusd",
    "int8_neoverse-n1": "sdot",
    "bf16_cooperlake": "vdpbf16ps",
    "bf16_neoverse-n2": "bfdot",
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_dump_that_was_packed_for_one_cpu_resumes_on_any(name):
    assert_as_stored(occ.compile(STORED / f"kernels/{name}.mlir"), name.partition("_")[0])


@pytest.mark.parametrize("name", KERNELS)
def test_a_dump_resumes_with_the_instructions_that_it_was_packed_for(tmp_path, name):
    occ.CPUCompiler().compile(STORED / f"kernels/{name}.mlir", tmp_path / "model.s")
    assert f"\t{KERNELS[name]}" in (tmp_path / "model.s").read_text()


@pytest.mark.parametrize("name", ["int8_neoverse-n1", "bf16_neoverse-n2"])
def test_a_dump_for_arms_dot_products_gives_the_same_results(tmp_path, name):
    library = tmp_path / "model.so"
    occ.CPUCompiler().compile(STORED / f"kernels/{name}.mlir", library)
    assert_as_stored(lambda x: run_under_qemu(library, {"x": x})["y"], name.partition("_")[0])


def assert_reverses(model):
    x = np.arange(64, dtype=np.float32)
    np.testing.assert_array_equal(model(x, 0 * x), x[::-1])


@pytest.mark.parametrize("name", ["pass1.00_import", "step1_rocdl", "step2_outlined"])
def test_an_early_dump_of_a_gpu_program_resumes_on_the_cpu(name):
    assert_reverses(occ.compile(STORED / f"air/reverse_{name}.mlir"))


@runs_here
@pytest.mark.parametrize("name", ["step3_threads", "step4_llvm"])
def test_a_dump_of_an_emulated_gpu_program_resumes(tmp_path, name):
    occ.CPUCompiler().compile(STORED / f"air/reverse_{name}.mlir", tmp_path / "resumed.so")
    assert_reverses(occ.load(tmp_path / "resumed.so"))


@pytest.mark.parametrize(
    "arguments",
    [
        [STORED / "air/reverse_step2_outlined.mlir"],
        [STORED / "air/reverse_step3_gpu.mlir"],
        [STORED / "air/own_pipeline.mlir"],
        [STORED / "reverse.mlir", "--target", "gfx942", "--pipeline", STORED / "air.toml"],
    ],
    ids=lambda arguments: arguments[-1].name,
)
def test_a_gpu_program_gets_its_binary(command, arguments):
    command("compile", *arguments, "-o", "out.mlir", "--no-dumps")
    assert 'chip = "gfx942">, bin = "\\7FELF' in Path("out.mlir").read_text()


def test_a_pipeline_file_for_gpu_programs_compiles():
    assert_reverses(occ.compile(STORED / "reverse.mlir", pipeline=STORED / "air-cpu.toml"))


@pytest.mark.parametrize("pipeline", ["default.toml", "plain.toml"])
@pytest.mark.parametrize("name", ["words", "attention", "int8", in_full_suite("image")])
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
