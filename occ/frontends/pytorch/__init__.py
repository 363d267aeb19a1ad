"""PyTorch programs, and MLIR in the `torch` dialect. Only the former need PyTorch itself."""

from occ.frontends.pytorch.frontend import PyTorchFrontend

__all__ = ["PyTorchFrontend"]
