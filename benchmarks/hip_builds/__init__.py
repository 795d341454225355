"""HIP projects that are built with wavesmith-hipcc, and then run on the emulator."""
