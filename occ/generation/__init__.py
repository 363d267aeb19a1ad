"""Generates text from a compiled language model. It needs neither the compiler nor PyTorch."""
