"""A model's names stay text in messages, the header, the IR and dumps, whatever they hold."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.handmade import run

import occ

NAMES = [
    "a{}b{}c{}",
    "{{}} {0} }{ {",
    "%s%n%%",
    "\"double\" 'single'",
    "back\\slash\\22\\",
    "two\nlines\r\n}\ndefine void @occ_main() {\n",
    "*/ #error /* ??/",
    "naïve 模型 🙂 \u202e\u2028",
    " float 1.5 f0x7F800000",
    "nul\0byte",
    "é" * 5001,
]


def gathers():
    """A Gather for each name, whose node, input, dimension and output are all called by it."""
    nodes, inputs, outputs = [], [], []
    for name in NAMES:
        nodes.append(helper.make_node("Gather", [f"w{name}", name], [f"y{name}"], name))
        inputs.append(helper.make_tensor_value_info(name, TensorProto.INT64, [name]))
        outputs.append(onnx.ValueInfoProto(name=f"y{name}"))
    tables = [onnx.numpy_helper.from_array(np.float32([1, 2, 3]), f"w{name}") for name in NAMES]
    graph = helper.make_graph(nodes, "g", inputs, outputs, tables)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def check_messages(model):
    good = {name: np.array([2, 0]) for name in NAMES}
    assert {name: y.tolist() for name, y in model.run(good).items()} == {
        f"y{name}": [3, 1] for name in NAMES
    }
    for name in NAMES:
        shown = name.replace("\0", r"\x00") if len(name) < 500 else f"{name[:250]}...{name[-250:]}"
        for value, message in [
            ([7], f"{shown}: index 7 is out of range for a dimension of 3"),
            ([[0]], f"input '{shown}' has rank 2, but the model needs rank 1 ({shown})"),
        ]:
            with pytest.raises(occ.OccError) as error:
                model.run(good | {name: np.array(value)})
            assert error.value.message == message


def test_in_the_jit():
    check_messages(occ.compile(gathers()))


def test_in_a_library_its_header_and_its_dumps(command):
    onnx.save(gathers(), "m.onnx")
    command("compile", "m.onnx", "-o", "m.so")
    check_messages(occ.load("m.so"))

    Path("main.c").write_text(
        '#include <stdio.h>\n#include "m.h"\nint main(void) { return puts(m_signature()) < 0; }\n'
    )
    run(
        "cc",
        "-std=c99",
        "-Wall",
        "-Werror",
        "main.c",
        "./m.so",
        f"-Wl,-rpath,{Path.cwd()}",
        "-o",
        "main",
    )
    assert [spec["name"] for spec in json.loads(run("./main"))["inputs"]] == NAMES

    dumps = sorted(Path("m.steps").glob("step*.mlir"))
    assert len(dumps) == 4
    for dump in dumps:
        check_messages(occ.compile(dump))


ASSERTION = 'cf.assert %ok, "want {} or {{}}, 100%s"'
IN_A_LOOP = f"""scf.for %i = %n to %twice step %n iter_args(%sum = %n) -> index {{
  {ASSERTION}
  %next = arith.addi %sum, %i : index
  scf.yield %next : index
}}"""


@pytest.mark.parametrize(
    "body",
    [f"{ASSERTION}\n%result = arith.addi %n, %n : index", f"%result = {IN_A_LOOP}"],
    ids=["graph", "foreign"],
)
def test_braces_in_an_assertion_are_text(tmp_path, body):
    (tmp_path / "m.mlir").write_text(f"""func.func @main(%ok: i1, %n: index) -> index {{
      %twice = arith.addi %n, %n : index
      {body}
      return %result : index
    }}""")
    with pytest.raises(occ.OccError) as error:
        occ.compile(tmp_path / "m.mlir")(np.False_, 2)
    assert error.value.message.endswith(": want {} or {{}}, 100%s")
