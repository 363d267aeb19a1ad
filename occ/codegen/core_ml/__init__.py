"""Writes part of a graph as a Core ML program, in the operations of MIL."""
