"""Passes that only make code shorter or faster."""
