"""The intermediate representations. Only this package imports the MLIR bindings."""
