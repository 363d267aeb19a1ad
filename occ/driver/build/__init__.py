"""A compile to files."""
