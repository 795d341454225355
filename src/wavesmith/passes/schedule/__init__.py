"""Ordering instructions to hide latency within a register budget."""
