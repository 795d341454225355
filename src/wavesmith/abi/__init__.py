"""Conventions: arguments, registers at a call or a launch, and budgets."""
