"""The emulator and the IR interpreter."""
