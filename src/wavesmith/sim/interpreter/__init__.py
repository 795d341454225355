"""The IR interpreter: what a launch may leave in memory, by the IR alone."""
