"""Integer operations."""
