"""Generates the loops and vector code of kernels, and the function that calls them."""
