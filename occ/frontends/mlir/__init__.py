"""Reads a user's .mlir file."""
