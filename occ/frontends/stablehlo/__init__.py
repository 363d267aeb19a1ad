"""Translates StableHLO, with the CHLO operations that JAX leaves in it, into a graph."""

from occ.frontends.stablehlo.entry import read_entry

__all__ = ["read_entry"]
