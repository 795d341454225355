"""The HIP runtime: a client of the real one, and a stand-in whose device is the emulator."""
