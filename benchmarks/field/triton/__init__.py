"""Triton's kernels. The peer is the LLVM in Triton's wheel."""

from benchmarks.field.triton import loops

RECIPES = [*loops.RECIPES]
