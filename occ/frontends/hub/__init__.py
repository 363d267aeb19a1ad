"""Models of the `transformers` library: a name on the hub, a folder, or a GGUF file."""
