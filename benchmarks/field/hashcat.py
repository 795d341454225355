"""To come."""

from benchmarks.field.cases import Recipe

RECIPES: list[Recipe] = []
