"""Compiles JAX functions, by way of StableHLO. JAX is imported on first use."""
