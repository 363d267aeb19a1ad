"""What the passes for GPU programs share, and how such a program is linked."""
