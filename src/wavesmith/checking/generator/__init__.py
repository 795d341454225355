"""A seeded generator of kernels that are well defined for every input."""
