"""ONNX models as MLIR in onnx-mlir's `onnx` dialect, whose operations are spelt generically."""

from occ.frontends.onnx.dialect.reader import load_function
from occ.frontends.onnx.dialect.spelling import generic_form
from occ.frontends.onnx.dialect.writer import write_dialect

__all__ = ["generic_form", "load_function", "write_dialect"]
