"""A schedule in a dump is obeyed, whatever it says, or else refused with its cause."""

import random
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.kernel_cases import Case, given, weight

import occ
from occ.targets import TargetArch

DUMP = Path("net.steps/step1_linalg.mlir")
LANES = TargetArch.detect_host().lanes(np.dtype(np.float32))

PRODUCT = Case("p = MatMul (x, w) y = Relu (p)", x=given(29, 1100), w=weight(1100, 70))
CASES = {
    "contraction": PRODUCT,
    "symbolic": Case("y = MatMul (x, w)", x=given("n", 40), w=weight(40, 70)).at(n=[13, 1, 0]),
    "window": Case(
        "t = Transpose <perm = [0, 3, 1, 2]> (x) y = MaxPool <kernel_shape = [3, 3]> (t)",
        x=given(1, 9, 11, 37),
    ),
    "row": Case("y = Softmax (x)", x=given(9, 150)),
    "map": Case("y = Tanh (x)", x=given(7, 333)),
    "transpose": Case("y = Transpose (x)", x=given(37, 53)),
}
FLAG = ["true", "false"]
VALUES = {
    "kind": ['"plain"', '"elements"', '"window"', '"row"', '"map"'],
    "tile": [f"[{rows}, {vectors * LANES}]" for rows in (1, 2, 3, 5) for vectors in (1, 2, 3)],
    "split": ['"outer"', '"rows"', '"channels"'],
    "slice": [0, 2, 300, 1099],
    "span": [0, 1, 7, 64],
    "vectors": [1, 2, 4],
    **dict.fromkeys(
        ["unroll", "block_tiles", "min_blocks", "accumulators", "together"], (1, 2, 3, 7)
    ),
    **dict.fromkeys(["prefetch", "panels_first", "tail_loop", "unroll_taps"], FLAG),
    **dict.fromkeys(["slices_outside", "prefetch_reads", "prefetch_writes"], FLAG),
    "groups": [0, 1, 2, 5],
}


def dumped(command, case, *options):
    onnx.save(case.model(), "net.onnx")
    command("compile", "net.onnx", "--stop-after", "linalg", "-q", *options)
    return DUMP.read_text()


def with_schedule(text, fields):
    """Replaces the contraction's."""
    edited, count = re.subn(r"(?<=occ\.schedule = \{)[^{}]*contraction[^{}]*", fields, text)
    assert count == 1
    return edited


def assert_right(case, source=DUMP):
    with occ.compile(source) as model:
        for run in range(len(case.runs)):
            assert case.fault(run, list(model.run(case.feeds(run)).values())) is None


def test_a_tile_sets_the_accumulators_of_the_loop(command):
    text = dumped(command, PRODUCT)
    for rows, vectors in (2, 1), (5, 2):
        DUMP.write_text(with_schedule(text, f"tile = [{rows}, {vectors * LANES}], slice = 0"))
        loops = command("opt", DUMP, "--stage", "vector").out
        carried = [len(x.split(",")) for x in re.findall(r"iter_args\((.*?)\)", loops)]
        assert rows * vectors in carried and max(carried) <= 2 * rows * vectors
        assert_right(PRODUCT)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (f"tile = [0, {LANES}]", "number 1 must be from 1"),
        (f"tile = [2, {LANES + 1}]", f"number 2 must be a multiple of {LANES}"),
        (f"tile = [9, {4 * LANES}]", "it takes 36 vector registers"),
        ("tile = 4", "it must be a list of 2"),
        ('kind = "transpose"', 'it must be "contraction" or'),
        ('instruction = "sdot"', 'it must be "fma"'),
        ("unroll = true", "it must be from 1 to 16"),
        ("tiles = [2, 8]", "'tiles' means nothing here"),
    ],
)
def test_an_impossible_schedule_is_an_error(command, fields, cause):
    text = dumped(command, PRODUCT)
    DUMP.write_text(with_schedule(text, fields))
    error = command("compile", DUMP, "-o", "net.so", "-q", status=1).err
    assert str(DUMP) in error and "kernel 'matmul_0'" in error and cause in error
    assert not Path("net.so").exists()


@pytest.mark.parametrize("name", CASES)
def test_any_schedule_that_is_accepted_is_right(command, name):
    text, draw, accepted = dumped(command, CASES[name]), random.Random(name), 0

    def redrawn(schedule):
        if draw.random() < 0.25:
            return f"kind = {draw.choice(VALUES['kind'])}"
        fields = [x for x in re.findall(r"(\w+) =", schedule[0]) if x in VALUES and x != "kind"]
        return ", ".join(f"{field} = {draw.choice(VALUES[field])}" for field in fields)

    for _ in range(6):
        DUMP.write_text(re.sub(r"(?<=occ\.schedule = \{)[^{}]*kind[^{}]*", redrawn, text))
        try:
            assert_right(CASES[name])
            accepted += 1
        except occ.OccError as error:
            assert "impossible schedule" in error.message
    assert accepted >= 3


def test_a_dump_for_another_target_is_scheduled_afresh(command):
    dumped(command, PRODUCT, "--target", "haswell")
    loops = command("opt", DUMP, "--stage", "vector", "--target", "neoverse-n1").out
    assert "vector<4xf32>" in loops
    assert_right(PRODUCT)
