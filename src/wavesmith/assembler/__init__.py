"""Whole files of assembly: macros, directives, labels and diagnostics."""
