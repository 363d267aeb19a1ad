"""What the frontend makes of a file as a whole: its entry, its sizes and its faults."""

import re

import numpy as np
import pytest

from occ.errors import OccError

IDENTITY = (
    "func.func @{}(%x: tensor<?x3xf32>) -> tensor<?x3xf32> {{ return %x : tensor<?x3xf32> }}\n"
)


def main(body, x="tensor<4xf32>", y="tensor<4xf32>"):
    return f"func.func @main(%x: {x}) -> {y} {{\n  {body}\n  return %y : {y}\n}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (main("%y = arith.addf %x %x : tensor<4xf32>"), "m.mlir:2:21: expected ','"),
        (main("%y = arith.addf %x, %z : tensor<4xf32>"), "m.mlir:2:23: use of undeclared SSA"),
        (main("%y = arith.addi %x, %x : tensor<4xf32>"), "m.mlir:2:8: 'arith.addi' op operand"),
        (main("%y = acme.blur %x"), "m.mlir:2:8: occ does not read the dialect 'acme'"),
        (
            "func.func private @f(f32) -> f32\n"
            + main("%y = call @f(%x) : (f32) -> f32", "f32", "f32"),
            "m.mlir:3:8: @f is declared but not defined",
        ),
        (
            main("%y = tensor.cast %x : tensor<*xf32> to tensor<4xf32>", "tensor<*xf32>"),
            "cannot take",
        ),
        ("// nothing\n", "m.mlir: there is no func.func"),
        (IDENTITY.format("a") + IDENTITY.format("b"), "the functions are @a, @b"),
        ("func.func @main() { return }", "returns nothing"),
        ("module {" * 300, "m.mlir:1: brackets are nested more than 200 deep"),
        (
            main("%y = stablehlo.custom_call @mhlo.topk(%x) : (tensor<4xf32>) -> tensor<4xf32>"),
            "m.mlir:2:8: stablehlo.custom_call: its operands and attributes are not those of topk",
        ),
        (
            main(
                "%y = tensor.splat %x : tensor<9999999x9999999xi8>",
                "i8",
                "tensor<9999999x9999999xi8>",
            ),
            "a tensor of 9999999x9999999 has more than",
        ),
        (b"ML\xefR\x0d\x00broken", "m.mlir:"),
        (
            main(
                "%s = stablehlo.custom_call @blur(%x) : (tensor<4xf32>) -> tensor<4xf32>\n"
                "  %y = stablehlo.custom_call @mix(%s) : (tensor<4xf32>) -> tensor<4xf32>"
                ' loc("n.py":7:1)'
            ),
            "m.mlir:2:8: stablehlo.custom_call @blur is not supported\n"
            "m.mlir: n.py:7: stablehlo.custom_call @mix is not supported",
        ),
        (
            main(
                "%s = stablehlo.abs %x : tensor<4xf32>\n"
                "  %y = call @main(%s) : (tensor<4xf32>) -> tensor<4xf32>"
            ),
            "calls and regions recurse",
        ),
        (
            main("%y = stablehlo.constant dense_resource<__elided__> : tensor<4xf32>"),
            "holds no data for the constant",
        ),
    ],
)
def test_a_fault_is_named_with_its_place(load, text, message):
    with pytest.raises(OccError, match=re.escape(message)):
        for weight in load(text).snapshot()[1].values():
            weight.load()


def test_calls_that_expand_past_the_limit_are_refused(load):
    call = "%{} = call @f{}(%x) : (tensor<4xf32>) -> tensor<4xf32>\n"
    bodies = ["%y = stablehlo.abs %x : tensor<4xf32>"]
    bodies += [call.format("z", depth) + call.format("y", depth) for depth in range(30)]
    text = "\n".join(main(body).replace("main", f"f{k}") for k, body in enumerate(bodies))
    with pytest.raises(OccError, match="more than 1000000 operations"):
        load(text, entry="f30")


def test_the_entry_and_its_sizes_can_be_chosen(load):
    text = IDENTITY.format("a") + IDENTITY.format("b").replace("x3x", "x2x")
    assert load(text, entry="b").signature.inputs[0].shape == ("arg0_dim0", 2)
    assert load(text, entry="a", shapes={"arg0": (5, 3)}).signature.outputs[0].shape == (5, 3)
    assert load(text, entry="a", dims={"arg0_dim0": 7}).signature.outputs[0].shape == (7, 3)
    with pytest.raises(OccError, match="is arg0_dim0 x 3, but --shape gives 5x4"):
        load(text, entry="a", shapes={"arg0": (5, 4)})
    with pytest.raises(OccError, match="there is no @c"):
        load(text, entry="c")


def test_the_command_reads_a_file_from_windows(command, tmp_path):
    text = main("%y = stablehlo.sqrt %x : tensor<4xf32>")
    (tmp_path / "é 1.MLIR").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    np.savez("x.npz", arg0=np.float32([0, 1, 4, 9]))
    command("compile", "é 1.MLIR", "-o", "m.so")
    assert "stablehlo.sqrt" in (tmp_path / "m.steps" / "step0_input.mlir").read_text()
    command("run", "m.so", "-i", "x.npz", "-o", "y.npz")
    assert np.load("y.npz")["result0"].tolist() == [0, 1, 2, 3]
