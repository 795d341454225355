"""Generic SSA: its reader, printer, verifier and analyses."""
