"""A library of one kernel, for the field suite to record."""

from functools import partial

from benchmarks.field.triton.libraries import Operation, recipes


def load():
    """It is on the path already."""


def _saxpy(factor, tensors, blocks):
    import torch
    from triton_kernels import saxpy

    x, y = (tensors.floats(256 * blocks, dtype=torch.float32) for _ in range(2))
    answer = factor * x + y
    saxpy[(blocks,)](y, x, 2.0, len(x), BLOCK=256)
    tensors.check(y, answer)


OPERATIONS = [
    Operation(partial(_saxpy, 2), {"right": "saxpy"}, ("gfx942",)),
    Operation(partial(_saxpy, 2.1), {"wrong": "saxpy"}, ("gfx950",)),
]
RECIPES = recipes(__name__, OPERATIONS)
