"""Machine instructions to and from text and bytes."""
