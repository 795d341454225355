"""Shaping the CFG, and what divergence asks of it."""
