"""Writes a graph as upstream MLIR, linalg on tensors, and reads such MLIR as a graph."""

from occ.ir.linalg.entry import read_graph
from occ.ir.linalg.writer import write_graph

__all__ = ["read_graph", "write_graph"]
