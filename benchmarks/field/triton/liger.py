"""Liger-Kernel's training kernels, in bf16 at the sizes of Llama 3 8B."""

import sys

from benchmarks.field.triton.libraries import Operation, Run, Tensor, Tensors, recipes, rms_normed
from benchmarks.packages import from_pypi

_HIDDEN, _INTERMEDIATE, _VOCABULARY = 4096, 14336, 128256
_EPSILON = 1e-5
_ROWS_OF_A_PROGRAM = 16  # the norms' backward kernels have one program for each compute unit


def load() -> None:
    sys.path.insert(0, str(from_pypi("liger-kernel", "0.8.7")))


def _rms_norm(tensors: Tensors, rows: int) -> None:
    from liger_kernel.ops import LigerRMSNormFunction

    tensors.compare(
        lambda x, weight: LigerRMSNormFunction.apply(x, weight, _EPSILON),
        lambda x, weight: rms_normed(x, _EPSILON) * weight,
        tensors.floats(rows, _HIDDEN),
        tensors.floats(_HIDDEN),
    )


def _add_rms_norm(tensors: Tensors, rows: int) -> None:
    from liger_kernel.ops import LigerFusedAddRMSNormFunction

    tensors.compare(
        lambda *inputs: LigerFusedAddRMSNormFunction.apply(*inputs, _EPSILON),
        lambda x, residual, weight: (rms_normed(x + residual, _EPSILON) * weight, x + residual),
        *tensors.floats(2, rows, _HIDDEN),
        tensors.floats(_HIDDEN),
    )


def _layer_norm(tensors: Tensors, rows: int) -> None:
    from liger_kernel.ops import LigerLayerNormFunction

    tensors.compare(
        lambda *inputs: LigerLayerNormFunction.apply(*inputs, _EPSILON),
        lambda x, weight, bias: rms_normed(x - x.mean(1, True), _EPSILON) * weight + bias,
        tensors.floats(rows, _HIDDEN),
        *tensors.floats(2, _HIDDEN),
    )


def _rope(tensors: Tensors, tokens: int) -> None:
    from liger_kernel.ops import LigerRopeFunction

    angles = tensors.floats(1, tokens, 64).repeat(1, 1, 2)
    cos, sin = angles.cos(), angles.sin()

    def turned(x: Tensor) -> Tensor:
        swapped = x.roll(64, -1) * x.new_tensor([-1] * 64 + [1] * 64)
        return x * cos + swapped * sin

    tensors.compare(
        lambda q, k: LigerRopeFunction.apply(q, k, cos, sin),
        lambda q, k: (turned(q), turned(k)),
        *(tensors.floats(1, tokens, heads, 128).transpose(1, 2) for heads in (32, 8)),
    )


def _swiglu(tensors: Tensors, rows: int) -> None:
    from liger_kernel.ops import LigerSiLUMulFunction

    inputs = tensors.floats(2, rows, _INTERMEDIATE)
    tensors.compare(LigerSiLUMulFunction.apply, lambda a, b: a * a.sigmoid() * b, *inputs)


def _geglu(tensors: Tensors, rows: int) -> None:
    from liger_kernel.ops import LigerGELUMulFunction
    from torch.nn.functional import gelu

    inputs = tensors.floats(2, rows, _INTERMEDIATE)
    tensors.compare(
        LigerGELUMulFunction.apply, lambda a, b: gelu(a, approximate="tanh") * b, *inputs
    )


def _cross_entropy(tensors: Tensors, rows: int) -> None:
    from liger_kernel.ops import LigerCrossEntropyFunction
    from torch.nn.functional import cross_entropy

    labels = tensors.integers(0, _VOCABULARY, rows).long()
    tensors.compare(
        lambda logits: LigerCrossEntropyFunction.apply(logits, labels, None)[0],
        lambda logits: cross_entropy(logits, labels),
        tensors.floats(rows, _VOCABULARY),
    )


def _softmax(tensors: Tensors, rows: int) -> None:
    from liger_kernel.ops import LigerSoftmaxFunction

    tensors.compare(
        LigerSoftmaxFunction.apply, lambda x: x.softmax(1), tensors.floats(rows, _HIDDEN)
    )


def _kl_divergence(tensors: Tensors, rows: int) -> None:
    from liger_kernel.ops import LigerKLDivLossFunction

    student, teacher = tensors.floats(2, rows, _VOCABULARY).softmax(2)
    tensors.compare(
        lambda logs: LigerKLDivLossFunction.apply(logs, teacher),
        lambda logs: (teacher * (teacher.float().log() - logs)).sum() / rows,
        student.log(),
    )


def _norm(name: str, run: Run, kernel: str) -> list[Operation]:
    return [
        Operation(run, {name: f"_{kernel}_forward_kernel"}),
        Operation(
            lambda tensors, _: run(tensors, _ROWS_OF_A_PROGRAM),
            {f"{name}_backward": f"_{kernel}_backward_kernel"},
        ),
    ]


def _both_ways(name: str, run: Run, kernel: str) -> Operation:
    """`kernel` has a place for "forward" or "backward"."""
    return Operation(
        run, {name: kernel.format("forward"), f"{name}_backward": kernel.format("backward")}
    )


OPERATIONS = [
    *_norm("rms_norm", _rms_norm, "rms_norm"),
    *_norm("add_rms_norm", _add_rms_norm, "fused_add_rms_norm"),
    *_norm("layer_norm", _layer_norm, "layer_norm"),
    Operation(_rope, {"rope": "_triton_rope"}),
    _both_ways("swiglu", _swiglu, "_swiglu_{}_kernel"),
    _both_ways("geglu", _geglu, "_geglu_tanh_{}_kernel"),
    _both_ways("softmax", _softmax, "_softmax_single_block_{}_kernel"),
    Operation(_cross_entropy, {"cross_entropy": "liger_cross_entropy_kernel"}),
    Operation(_kl_divergence, {"kl_divergence": "_kldiv_kernel_forward"}),
]
RECIPES = recipes(__name__, OPERATIONS)
