"""From finished functions to a unit of code."""
