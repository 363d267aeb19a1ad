"""Translates ONNX models to the graph IR."""

from occ.frontends.onnx.frontend import ONNXFrontend

__all__ = ["ONNXFrontend"]
