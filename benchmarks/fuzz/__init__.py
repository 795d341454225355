"""Feeding mutated input to each reader."""
