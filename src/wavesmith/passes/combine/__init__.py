"""Optimisations of legal form."""
