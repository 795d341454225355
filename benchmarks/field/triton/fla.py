"""Flash Linear Attention (`fla-core`), in bf16 with heads of 128 and chunks of 64."""

import sys
from functools import partial

from benchmarks.field.triton.libraries import Operation, Run, Tensor, Tensors, recipes, rms_normed
from benchmarks.packages import from_pypi

_HEAD, _CHUNK = 128, 64
_ROUNDS = 8


def load() -> None:
    sys.path.append(str(from_pypi("einops", "0.8.2")))
    sys.path.insert(0, str(from_pypi("fla-core", "0.6.2")))


def _recurrence(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor = None) -> Tensor:
    """Every operation here: a state that decays by head or by key. `beta` adds the delta rule."""
    import torch

    decays = g.exp().reshape(*g.shape[:3], -1, 1)
    state, outputs = q.new_zeros(len(q), q.shape[2], _HEAD, _HEAD), []
    for time in range(q.shape[1]):
        state = state * decays[:, time]
        key, value = k[:, time, :, None], v[:, time, :, None]
        if beta is not None:
            value = (value - key @ state) * beta[:, time, :, None, None]
        state = state + key.mT @ value
        outputs.append((q[:, time, :, None] @ state)[:, :, 0])
    return torch.stack(outputs, 1) / _HEAD**0.5


def _inputs(tensors: Tensors, shape: tuple[int, ...], by_key: bool, delta: bool) -> list[Tensor]:
    """`shape` is the batch, the tokens and the heads."""
    q, k, v = tensors.floats(3, *shape, _HEAD)
    g = tensors.floats(*shape, *[_HEAD] * by_key).float().sigmoid().log() / 16
    return [q, k / _HEAD**0.5, v, g, *[tensors.floats(*shape).sigmoid()] * delta]


def _chunked(rule: str, tensors: Tensors, heads: int, chunks: int) -> None:
    import fla.ops

    inputs = _inputs(tensors, (1, chunks * _CHUNK, heads), *_RULES[rule])
    function = getattr(fla.ops, f"chunk_{rule}")
    tensors.compare(lambda *inputs: function(*inputs)[0], _recurrence, *inputs)


def _across_chunks(rule: str) -> Run:
    """For kernels that have a program for each chunk. The first has no state to start from."""
    return lambda tensors, chunks: _chunked(rule, tensors, 2, max(chunks, 2))


def _along_chunks(rule: str) -> Run:
    """For kernels that loop over the chunks."""
    return lambda tensors, heads: _chunked(rule, tensors, heads, _ROUNDS)


def _recurrent(rule: str, tensors: Tensors, batch: int) -> None:
    import fla.ops

    inputs = _inputs(tensors, (batch, _ROUNDS, 2), *_RULES[rule])
    function = getattr(fla.ops, f"fused_recurrent_{rule}")
    named = {"beta": inputs[4]} if inputs[4:] else {}
    tensors.check(function(*inputs[:4], **named)[0], _recurrence(*(x.float() for x in inputs)))


def _convolution(tensors: Tensors, count: int) -> None:
    from fla.modules.causal_conv1d import causal_conv1d
    from torch.nn.functional import pad, silu

    channels = 256
    tensors.compare(
        lambda x, weight: causal_conv1d(x, weight, activation="silu")[0],
        lambda x, weight: silu((pad(x, (0, 0, 3, 0)).unfold(1, 4, 1) * weight).sum(3)),
        tensors.floats(1, _CHUNK * count, channels),
        tensors.floats(channels, 4),
    )


def _gated_norm(tensors: Tensors, count: int) -> None:
    from fla.modules.norm.fused_norm_gate import rms_norm_gated

    tensors.compare(
        lambda x, gate, weight: rms_norm_gated(x, gate, weight, None),
        lambda x, gate, weight: rms_normed(x, 1e-6) * weight * gate * gate.sigmoid(),
        *tensors.floats(2, _CHUNK * count, _HEAD),
        tensors.floats(_HEAD),
    )


# Whether the decay is by key, and whether the delta rule applies. The kernels of `simple_gla` are
# also those of plain linear attention and of retention.
_RULES = {
    "simple_gla": (False, False),
    "gla": (True, False),
    "gated_delta_rule": (False, True),
}
OPERATIONS = [
    Operation(
        _along_chunks("simple_gla"),
        {"linear_state": "chunk_fwd_kernel_h", "linear_state_backward": "chunk_bwd_kernel_dh"},
    ),
    Operation(
        _across_chunks("simple_gla"),
        {"linear_output": "chunk_fwd_kernel_o", "linear_qk_backward": "chunk_bwd_kernel_dqkwg"},
    ),
    Operation(
        _across_chunks("gla"),
        {
            "gla_scores": "chunk_gla_fwd_A_kernel_intra_sub_inter",
            "gla_diagonal": "chunk_gla_fwd_A_kernel_intra_sub_intra",
            "gla_output": "chunk_gla_fwd_kernel_o",
            "gla_intra_backward": "chunk_gla_bwd_kernel_intra",
            "gla_inter_backward": "chunk_gla_bwd_kernel_inter",
        },
    ),
    Operation(
        _across_chunks("gated_delta_rule"),
        {
            "delta_diagonal": "chunk_gated_delta_rule_fwd_kernel_intra_sub_chunk",
            "delta_solve": "chunk_gated_delta_rule_fwd_kernel_inter_solve",
            "delta_wy": "chunk_gated_delta_rule_fwd_kernel_wy",
            "delta_wy_backward": "chunk_gated_delta_rule_bwd_kernel_wy_dqkg",
        },
    ),
    Operation(
        _along_chunks("gated_delta_rule"),
        {
            "delta_state": "chunk_gated_delta_rule_fwd_kernel_h_blockdim64",
            "delta_state_backward": "chunk_gated_delta_rule_bwd_kernel_dhu_blockdim64",
        },
    ),
    Operation(partial(_recurrent, "gla"), {"gla_recurrent": "fused_recurrent_fwd_kernel"}),
    Operation(
        partial(_recurrent, "gated_delta_rule"),
        {"delta_recurrent": "fused_recurrent_gated_delta_rule_fwd_kernel"},
    ),
    Operation(_convolution, {"convolution": "causal_conv1d_fwd_kernel"}),
    Operation(_gated_norm, {"gated_norm": "layer_norm_gated_fwd_kernel"}),
]
RECIPES = recipes(__name__, OPERATIONS)
