"""Passes on generic SSA."""
