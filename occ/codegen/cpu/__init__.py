"""Emits the loops that a CPU kernel's schedule describes."""
