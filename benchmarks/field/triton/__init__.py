"""Triton's kernels. The peer is the LLVM in Triton's wheel."""

from benchmarks.field.triton import aiter, fla, liger, loops

RECIPES = [*loops.RECIPES, *liger.RECIPES, *fla.RECIPES, *aiter.RECIPES]
