"""The operations of a decoder with Llama 3 8B's sizes, each with its answer by NumPy.

Each takes a graph, and `scale`, which multiplies the number of work-groups.
"""

import numpy as np

from benchmarks.field.llama.backend import Graph, Handle
from benchmarks.launches.launch import Array, Inputs, softmax

WIDTH, HIDDEN_WIDTH, HEAD_SIZE = 4096, 14336, 128
Result = tuple[Handle, Array]
_STEP = 2.0**-5  # of activations in 8 bits


def _activations(inputs: Inputs, *shape: int) -> tuple[Array, Array]:
    """Values, and the 8-bit numbers that they round to.

    Each block of 32 has a power of two for its scale, so the answer need not model the rounding.
    """
    steps = np.clip(np.rint(32 * inputs.floats(*shape)), -126, 126).reshape(-1, 32)
    noise = inputs.integers(-3, 4, *steps.shape) / 8
    peaks = np.arange(len(steps)), inputs.integers(0, 32, len(steps))
    steps[peaks], noise[peaks] = np.copysign(127, steps[peaks]), 0
    scales = _STEP * 2.0 ** inputs.integers(-1, 2, len(steps), 1)
    values, rounded = (steps + noise) * scales, steps * scales
    return values.reshape(shape), rounded.reshape(shape)


def product(kind: str, tokens: int, width: int, rows: int, graph: Graph, scale: int) -> Result:
    inputs = Inputs(0)
    weights, w = graph.tensor(inputs.floats(rows * scale, width), kind)
    values, rounded = _activations(inputs, tokens, width)
    activations, _ = graph.tensor(rounded if kind == "f16" else values)
    return graph.node("mul_mat", weights, activations), rounded @ w.T


def gated_product(kind: str, graph: Graph, scale: int) -> Result:
    """The first half of a feed-forward layer, for one token. ggml makes one kernel of it."""
    inputs = Inputs(0)
    (gate, g), (up, u) = (graph.tensor(w / 64, kind) for w in inputs.floats(2, scale, WIDTH))
    values, x = _activations(inputs, WIDTH)
    activations, _ = graph.tensor(values)
    halves = [graph.node("mul_mat", weights, activations) for weights in (gate, up)]
    return graph.node("swiglu_split", *halves), g @ x / (1 + np.exp(-g @ x)) * (u @ x)


def quantised(tokens: int, width: int, blocks_together: int, graph: Graph, scale: int) -> Result:
    """What a product makes of its activations first, as 16-bit words.

    Each block has its scale and its sum, and those of `blocks_together` blocks come before their
    numbers. Tokens count faster than blocks.
    """
    inputs, width = Inputs(0), width * scale
    weights, _ = graph.tensor(inputs.floats(128, width), "q4_K")
    values, rounded = _activations(inputs, tokens, width)
    blocks = rounded.reshape(tokens, -1, blocks_together, 32)
    scales = abs(blocks).max(-1, keepdims=True) / 127
    parts = (
        np.concatenate([scales, blocks.sum(-1, keepdims=True)], -1).astype(np.float16),
        (blocks / scales).astype(np.int8),
    )
    words = np.concatenate([p.reshape(*p.shape[:2], -1).view(np.uint16) for p in parts], -1)
    answer = words.swapaxes(0, 1)
    return graph.node("mul_mat", weights, graph.tensor(values)[0]), answer


def _causal_mask(graph: Graph, tokens: int, keys: int) -> Result:
    """The cache is padded to a multiple of 256 keys, so no token sees its last few."""
    seen = np.tri(tokens, keys, keys - tokens - 19, dtype=bool)
    return graph.tensor(np.where(seen, 0, -np.inf), "f16")


def attention(
    kind: str, tokens: int, keys: int, sharing: int, size: int, graph: Graph, scale: int
) -> Result:
    """`sharing` heads of queries have one head of keys and values, which are of the type `kind`."""
    inputs = Inputs(0)
    queries, q = graph.tensor(_activations(inputs, tokens, scale * sharing, size)[1])
    (cached_keys, k), (cached_values, v) = (
        graph.tensor(each, kind) for each in inputs.floats(2, keys, scale, size)
    )
    mask, bias = _causal_mask(graph, tokens, keys)
    # With other figures, groups would share a tile, and a second kernel would give the answer.
    graph.groups_held.value = scale if tokens > 1 else 1
    by_head = [graph.node("permute", t, 0, 2, 1, 3) for t in (queries, cached_keys, cached_values)]
    q, k, v = q.swapaxes(0, 1), *(each.swapaxes(0, 1).repeat(sharing, 0) for each in (k, v))
    answer = softmax(q @ k.swapaxes(1, 2) * size**-0.5 + bias) @ v
    return graph.node("flash_attn_ext", *by_head, mask, size**-0.5, 0.0, 0.0), answer.swapaxes(0, 1)


def rms_norm(graph: Graph, scale: int) -> Result:
    """With the product by its weights, which ggml fuses."""
    inputs = Inputs(0)
    rows, x = graph.tensor(inputs.floats(scale, WIDTH))
    weights, w = graph.tensor(inputs.floats(WIDTH))
    answer = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w
    return graph.node("mul", graph.node("rms_norm", rows, 1e-5), weights), answer


def soft_max(graph: Graph, scale: int) -> Result:
    scores, x = graph.tensor(8 * Inputs(0).floats(scale, 4096))
    mask, bias = _causal_mask(graph, scale, 4096)
    factor = HEAD_SIZE**-0.5
    return graph.node("soft_max_ext", scores, mask, factor, 0.0), softmax(x * factor + bias)


def rope(graph: Graph, scale: int) -> Result:
    heads, x = graph.tensor(Inputs(0).floats(scale, 4, HEAD_SIZE))
    positions, p = graph.tensor(100 + np.arange(scale), "i32")
    base = 500_000.0
    angles = p[:, None, None] * base ** -(np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    answer = (x.view(np.complex128) * np.exp(1j * angles)).view(np.float64)
    settings = HEAD_SIZE, 0, 8192, base, 1.0, 0.0, 1.0, 32.0, 1.0  # adjacent pairs, and no YaRN
    return graph.node("rope_ext", heads, positions, None, *settings), answer
