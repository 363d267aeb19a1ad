"""StableHLO's part of the MLIR bindings."""

from functools import cache

from torch_mlir._mlir_libs import _stablehlo

from occ.ir.mlir import Module, PassManager, ir

ConvDimensionNumbers = _stablehlo.ConvDimensionNumbers
DotDimensionNumbers = _stablehlo.DotDimensionNumbers
GatherDimensionNumbers = _stablehlo.GatherDimensionNumbers
ScatterDimensionNumbers = _stablehlo.ScatterDimensionNumbers

_register_passes = cache(_stablehlo.register_stablehlo_passes)


def register(context: ir.Context) -> None:
    """Lets the context parse StableHLO and CHLO."""
    _stablehlo.register_dialect(context)
    _register_passes()
    # The bindings cannot register CHLO, but a pass that may create its operations loads it.
    with context, ir.Location.unknown():
        passes = PassManager.parse("builtin.module(func.func(stablehlo-complex-math-expander))")
        passes.run(Module.create().operation)


def deserialize(artifact: bytes, context: ir.Context) -> Module:
    """Reads a portable artifact, which is bytecode in the versioned dialect, VHLO."""
    return _stablehlo.deserialize_portable_artifact(context, artifact)
