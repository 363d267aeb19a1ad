"""Translators from each model format to the graph IR. Import only the one that is needed."""
