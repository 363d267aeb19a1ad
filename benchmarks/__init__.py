"""The scripts behind the figures in docs/performance.md."""
