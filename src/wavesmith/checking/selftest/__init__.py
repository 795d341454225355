"""A built-in set of kernels, with which a real GPU checks the compiler and the emulator."""
