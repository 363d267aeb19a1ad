"""Runs compiled models. Loading a library imports neither MLIR, LLVM nor onnx."""
