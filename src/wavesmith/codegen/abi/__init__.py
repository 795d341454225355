"""How a function meets the outside: its inputs, its stack, calls and inline assembly."""
