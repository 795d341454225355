"""A stand-in for the HIP runtime library, which gives a program the emulator as its device."""
