"""The lowerings of ATen operations, by family."""
