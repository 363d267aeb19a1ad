"""The passes, a file each, named as pipelines name them. `_` marks a file of shared helpers."""
