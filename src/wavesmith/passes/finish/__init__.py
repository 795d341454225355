"""From assigned registers to code that the hardware can run."""
