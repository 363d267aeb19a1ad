"""ONNX models as MLIR in onnx-mlir's `onnx` dialect, whose operations are spelt generically."""
