"""Reads a user's .mlir file."""

from occ.frontends.mlir.frontend import MLIRFrontend

__all__ = ["MLIRFrontend"]
