"""Passes on the graph that hold for any device."""
