"""Takes a model through a pipeline, and writes what comes out."""
