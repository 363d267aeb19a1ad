"""The lowerings, by family."""
