"""Chooses how each kernel runs on a CPU: its kind, tiles, cache blocks and instruction."""
