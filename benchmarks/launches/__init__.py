"""Launches of the corpus kernels that come with none, each with an answer from NumPy."""
