"""Find missing waits and unhandled hazards in finished code, on all paths, without running it."""
