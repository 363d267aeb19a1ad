"""Computes erf from tanh, which is quicker and within 0.0004 of it."""

from occ.pass_api import Op, Program, Scalar, apply, transformed


def run(program: Program, *, cubic: float = 0.1009) -> None:
    def change(x: Scalar) -> Scalar | None:
        if not isinstance(x, Op) or x.op != "erf":
            return None
        y = transformed(x.args[0], change)
        return apply("tanh", y * (1.1284 + cubic * y * y))

    for graph in program.graph.scopes():
        graph.nodes = [node.rewritten(lambda x: transformed(x, change)) for node in graph.nodes]
