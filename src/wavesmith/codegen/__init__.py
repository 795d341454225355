"""From generic SSA to finished machine code. Start at pipeline.py."""
