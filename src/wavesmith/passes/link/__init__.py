"""Making one module of several, and of what they need from libraries."""
