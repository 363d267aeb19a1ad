import pytest
from support.sample_graphs import SAMPLES, make

from occ.ir import mlir
from occ.ir.graph import Compute, Graph, Kernel, Update
from occ.ir.linalg import read_graph, write_graph
from occ.ir.outline import outline


def reread(graph, signature):
    module, weights = write_graph(graph, signature)
    module.operation.verify()
    text = module.operation.get_asm()
    return text, read_graph(mlir.Module.parse(text, mlir.new_context()), signature, weights)


def structure(graph: Graph):
    """All that the generated code depends on, less which tensor is which."""
    for node in graph.walk():
        key = outline(node).key if isinstance(node, Compute | Kernel | Update) else None
        shapes = [(tensor.dtype, tensor.shape) for tensor in node.results]
        labels = [getattr(node, name, None) for name in ("name", "message", "weight")]
        yield type(node), node.sources, node.symbols, shapes, labels, key, repr(node.scalars)


@pytest.mark.parametrize("size", [0, 1, 6, "batch size"])
@pytest.mark.parametrize("name", SAMPLES)
def test_a_graph_reads_back_as_it_was(name, size):
    graph, signature = make(SAMPLES[name], size)
    text, again = reread(graph, signature)
    assert list(structure(again)) == list(structure(graph))
    assert reread(again, signature)[0] == text
