"""Float operations."""
