"""What a kernel needs before upstream MLIR can convert it to SPIR-V."""
