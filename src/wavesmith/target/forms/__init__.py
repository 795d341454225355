"""Derives the forms of an instruction from its row: one module for each kind of unit."""
