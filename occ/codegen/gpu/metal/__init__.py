"""Prints a kernel in the gpu dialect as Metal Shading Language."""
