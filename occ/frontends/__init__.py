"""Translators from each model format to a program. `detection` picks the one for a source."""
