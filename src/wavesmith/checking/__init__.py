"""Evidence that code is right."""
