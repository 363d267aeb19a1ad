"""Writes dumps, and reads them back."""
