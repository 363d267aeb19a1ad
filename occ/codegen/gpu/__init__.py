"""Builds and analyses code in the gpu dialect."""
