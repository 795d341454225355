"""From legal form to machine SSA: banks, instructions and exec masks."""
