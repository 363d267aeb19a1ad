"""Pipeline files, and the passes that they name."""
