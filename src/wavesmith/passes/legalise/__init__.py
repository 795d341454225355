"""From source form to legal form."""
