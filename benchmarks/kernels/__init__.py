"""Triton and tinygrad programs of our own, compiled at run time by the real packages."""
