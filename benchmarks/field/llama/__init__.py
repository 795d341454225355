"""llama.cpp's kernels, launched as its own host code launches them on each processor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

import wavesmith
from benchmarks.field.cases import Case, Recipe
from benchmarks.field.filling import groups_to_fill
from benchmarks.field.llama import operations
from benchmarks.field.llama.backend import UNWRITTEN, Graph
from benchmarks.field.llama.operations import HEAD_SIZE, HIDDEN_WIDTH, WIDTH, attention, product
from benchmarks.launches.launch import output_like
from wavesmith.sim.launch import run

_Operation = Callable[[Graph, int], operations.Result]
_COMMON = ("q4_0", "q8_0", "q4_K", "q5_K", "q6_K", "iq4_xs")

# A name starts with that of the kernel to measure. Each has an operation and a tolerance,
# which is wide only where the kernel adds in half precision.
_LAUNCHES: dict[str, tuple[_Operation, float]] = {
    # Prompts, and a batch of requests.
    **{f"mul_mat_q#{t}": (partial(product, t, 128, 2048, 128), 1e-5) for t in _COMMON},
    "mul_mat_q#q4_K-32": (partial(product, "q4_K", 32, 2048, 128), 1e-5),
    "flash_attn_ext_f16#128": (partial(attention, "f16", 16, 512, 4, HEAD_SIZE), 1e-2),
    "flash_attn_ext_f16#64": (partial(attention, "f16", 8, 512, 8, 64), 1e-2),
    "quantize_mmq_q8_1": (partial(operations.quantised, 16, 512, 4), 0),
    "soft_max_f32": (operations.soft_max, 1e-5),
    # Generation.
    **{
        f"mul_mat_vec_q#{t}": (partial(product, t, 1, HIDDEN_WIDTH, 1), 1e-5)
        for t in (*_COMMON, "iq3_s")
    },
    **{f"mul_mat_vec_q#{t}-4": (partial(product, t, 4, WIDTH, 2), 1e-5) for t in ("q4_0", "q8_0")},
    "mul_mat_vec_q#q4_K-swiglu": (partial(operations.gated_product, "q4_K"), 1e-5),
    "mul_mat_vec_f": (partial(product, "f16", 1, WIDTH, 1), 4e-3),
    "flash_attn_tile": (partial(attention, "f16", 1, 512, 4, HEAD_SIZE), 2e-2),
    "flash_attn_ext_vec#f16": (partial(attention, "f16", 1, 1024, 1, HEAD_SIZE), 1e-2),
    "flash_attn_ext_vec#q8_0": (partial(attention, "q8_0", 1, 1024, 4, HEAD_SIZE), 1e-2),
    "quantize_q8_1": (partial(operations.quantised, 1, WIDTH, 1), 0),
    "rms_norm_f32": (operations.rms_norm, 1e-5),
    "rope_norm": (operations.rope, 1e-4),
}


def _case(name: str, target: str, scale: int) -> Case:
    """The launches before the one that is named are run, with LLVM's code, to make its inputs."""
    operation, tolerance = _LAUNCHES[name]
    graph = Graph(target)
    result, answer = operation(graph, scale)
    for case in graph.cases(result):
        launch = case.launch
        if name.partition("#")[0] in launch.kernel:
            arguments = launch.arguments
            (place,) = (
                number
                for number, each in enumerate(arguments)
                if isinstance(each, np.ndarray) and (each == UNWRITTEN).all()
            )
            arguments[place] = output_like(answer, np.float32 if tolerance else answer.dtype)
            answers = [(arguments[place], answer)]
            return replace(case, launch=replace(launch, answers=answers, tolerance=tolerance))
        given = launch.kernel, launch.arguments, launch.global_size, launch.local_size
        run(wavesmith.load(case.peer), *given, dynamic_lds=launch.lds_bytes)
    raise LookupError(f"llama.cpp does not launch {name} on {target}")


def _build(name: str, target: str) -> list[Case]:
    """With as many work-groups as one unit holds of LLVM's code, if llama.cpp would launch them."""
    least = _case(name, target, 1)
    launch = least.launch
    held = groups_to_fill(least.peer, prod(launch.local_size), launch.lds_bytes)
    full = _case(name, target, -(-max(held, 2) // prod(launch.groups)))
    return [least if full.launch.groups == launch.groups else full]


RECIPES = [Recipe((f"llama/{name}",), partial(_build, name)) for name in _LAUNCHES]
