"""The timing model: it replays what the emulator ran on one compute unit, cycle by cycle."""
