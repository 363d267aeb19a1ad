"""Passes on programs in the air and gpu dialects."""
