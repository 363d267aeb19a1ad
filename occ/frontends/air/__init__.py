"""Reads programs for GPUs: the AIR dialect, and MLIR's own gpu dialect."""
