"""Translates StableHLO, with the CHLO operations that JAX leaves in it, into a graph."""

from occ.frontends.stablehlo.entry import is_mixed, read_entry

__all__ = ["is_mixed", "read_entry"]
