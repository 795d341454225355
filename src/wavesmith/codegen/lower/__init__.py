"""From source form to legal form, and to a CFG that a wave can run."""
