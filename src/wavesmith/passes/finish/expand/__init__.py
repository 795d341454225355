"""Pseudo-operations and edges become instructions."""
