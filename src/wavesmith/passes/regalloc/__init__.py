"""Spilling and register assignment."""
