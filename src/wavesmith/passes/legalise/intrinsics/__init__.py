"""The target's own intrinsics."""
