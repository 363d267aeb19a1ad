"""PyTorch programs, and MLIR in the `torch` dialect. Only the former need PyTorch itself."""
