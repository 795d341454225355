"""The field suite: kernels that people ship, built from their packages on first use."""
