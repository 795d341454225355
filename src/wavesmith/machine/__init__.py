"""Machine SSA: its reader, printer, verifier and liveness."""
