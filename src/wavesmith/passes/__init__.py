"""The passes. `pipeline.py` has their order."""
