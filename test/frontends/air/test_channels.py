"""AIR's channels, whose ends may be written in any order."""

import numpy as np
import pytest
from support import air_kernels as cases
from support.air_programs import on_each_target, run_program
from support.onnx_models import refused

X = np.arange(24, dtype=np.int32) ** 2
TYPES = {"G": "memref<24xi32>", "W": "memref<6xi32, 1>", "P": "memref<6xi32, 2>"}
CONSTANTS = " ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 4, 6, 24))


def program(channels, body):
    """In the body, `herd {` opens one of four tiles %t, each with a buffer %p."""
    own = f"{CONSTANTS} %p = memref.alloc() : !P"
    body = body.replace("herd {", f"air.herd tile (%t) in (%n=%c4) {{ {own}")
    aliases = " ".join(f"!{name} = {type_}" for name, type_ in TYPES.items())
    return f"""{aliases} {" ".join(f"air.channel @{x}" for x in channels)}
    func.func @main(%x: !G, %y: !G) {{
      air.launch args(%x=%x, %y=%y) : !G, !G {{ {CONSTANTS} {body} }}
      return
    }}"""


DOUBLE = "linalg.map { arith.addi } ins(%p, %p : !P, !P) outs(%p : !P)"


def chain(source, sink, first, last):
    """Each tile hands on to its neighbour, so the tiles must take turns."""
    body = f"""air.channel.put @link[{first}] (%x[0] [6] [1]) : (!G)
    herd {{ %next = arith.addi %t, %c1 : index
            air.channel.get @link[{source}] (%p[] [] []) : (!P) {DOUBLE}
            air.channel.put @link[{sink}] (%p[] [] []) : (!P) }}
    air.channel.get @link[{last}] (%y[0] [6] [1]) : (!G)"""
    return ["link [5]"], body, [*16 * X[:6], *[0] * 18]


PROGRAMS = {
    # One put feeds four gets, and the loop's two halves must be taken apart around the herd.
    "stream": (
        ["in []", "out []", "to [4]", "from [4]"],
        f"""air.channel.get @out[] (%y[] [] []) : (!G)
        air.channel.put @in[] (%x[] [] []) : (!G)
        %v = memref.alloc() : !W  %w = memref.alloc() : !W
        scf.for %i = %c0 to %c4 step %c1 {{
          air.channel.get @in[] (%v[] [] []) : (!W)  air.channel.put @to[%i] (%v[] [] []) : (!W)
          air.channel.get @from[%i] (%w[] [] []) : (!W)  air.channel.put @out[] (%w[] [] []) : (!W)
        }}
        herd {{ air.channel.get @to[%t] (%p[] [] []) : (!P) {DOUBLE}
                air.channel.put @from[%t] (%p[] [] []) : (!P) }}""",
        2 * X,
    ),
    # The order is wrong within each turn of a loop, whose turns depend on each other.
    "turns": (
        ["to [1] {broadcast_shape = [4]}", "from [4]"],
        f"""%w = memref.alloc() : !W
        air.dma_memcpy_nd (%w[] [] [], %x[0] [6] [1]) : (!W, !G)
        scf.for %i = %c0 to %c4 step %c1 {{
          herd {{ air.channel.get @to[%t] (%p[] [] []) : (!P) {DOUBLE}
                  air.channel.put @from[%t] (%p[] [] []) : (!P) }}
          air.channel.put @to[] (%w[] [] []) : (!W)
          scf.for %t = %c0 to %c4 step %c1 {{ air.channel.get @from[%t] (%w[] [] []) : (!W) }}
          %first = arith.muli %i, %c6 : index
          air.dma_memcpy_nd (%y[%first] [6] [1], %w[] [] []) : (!G, !W)
        }}""",
        np.outer([2, 4, 8, 16], X[:6]).ravel(),
    ),
    "chain": chain("%t", "%next", 0, 4),
    "backwards": chain("%next", "%t", 4, 0),
}


@on_each_target
@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name, target, tmp_path):
    channels, body, expected = PROGRAMS[name]
    found = run_program(program(channels, body), target, tmp_path, lambda model: model(X, 0 * X))
    np.testing.assert_array_equal(found, expected)


@on_each_target
def test_the_example(target, tmp_path):
    a, b, c = np.random.default_rng(0).integers(-8, 9, (3, 64, 64)).astype(np.float32)
    text = (cases.EXAMPLES / "matmul_channels.mlir").read_text()
    np.testing.assert_array_equal(run_program(text, target, tmp_path, lambda f: f(a, b, c)), a @ b)


PUT, GET = "air.channel.put @c[] (%x[] [] []) : (!G)", "air.channel.get @c[] (%y[] [] []) : (!G)"


@pytest.mark.parametrize(
    ("channel", "body", "message"),
    [
        ("c []", GET, "this get from @c waits for data that is not put"),
        ("c []", f"{PUT} {GET} {GET}", "this get from @c waits"),
        ("d []", PUT, "there is no air.channel @c"),
        ("c [2]", PUT.replace("@c[]", "@c[2]"), "@c has no index [2]"),
        ("c [2]", PUT.replace("@c[]", "@c[0, 0]"), "2 indices, but @c has 1"),
        ("c [2] {broadcast_shape = [4]}", PUT, "broadcasts only along sizes of 1"),
        ("c []", PUT.replace(") :", ") {pad_after = [1]} :"), "'pad_after' on air.channel.put"),
        ("c []", f"{PUT} %f = memref.alloc() : memref<2xf32, 1>"
         " air.channel.get @c[] (%f[] [] []) : (memref<2xf32, 1>)", "@c carries i32 elsewhere"),
        ("c []", "%v = memref.load %x[%c0] : !G %n = arith.index_cast %v : i32 to index"
         f" scf.for %i = %c0 to %n step %c1 {{ {PUT} }}", "must follow from constants"),
        ("c []", f"}} {PUT} air.launch {{", "must be inside the air.launch"),
    ],
)  # fmt: skip
def test_refusals(channel, body, message, tmp_path):
    with refused(message):
        run_program(program([channel], body), "host", tmp_path, None)
