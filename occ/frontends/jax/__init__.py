"""Compiles JAX functions, by way of StableHLO. JAX is imported on first use."""

from occ.frontends.jax.frontend import JAXFrontend

__all__ = ["JAXFrontend"]
