"""Passes that lay out, schedule and lower a graph for a CPU."""
