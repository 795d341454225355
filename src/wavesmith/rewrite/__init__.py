"""The rule language, the constant folder, and what passes share for changing generic SSA."""
