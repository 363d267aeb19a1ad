"""The kernels of a model on a GPU: a file for each shape, and what they share."""
