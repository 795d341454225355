"""Optimisations of source form."""
