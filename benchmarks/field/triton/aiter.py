"""AITER's Triton kernels, which vLLM and SGLang serve models with.

Its tables of tiles are for the MI300X and the MI350X. RDNA has the LDS of the first, so it takes
those of its tiles that its registers hold.
"""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from benchmarks.field.triton.libraries import CDNA, Operation, Tensor, Tensors, recipes, rms_normed
from benchmarks.packages import from_pypi

_ROUNDS = 8
_HIDDEN, _HEAD, _PAGE = 4096, 128, 16
_ROWS_OF_A_PROGRAM = 16  # the norms have one program for each compute unit


def load() -> None:
    import triton

    def autotune(configs: Any, key: list[str], **named: Any) -> Any:
        """Triton 3.9 refuses a key that is no argument, which some of these kernels have."""
        return lambda kernel: strict(configs, [k for k in key if k in kernel.arg_names], **named)(
            kernel
        )

    strict, triton.autotune = triton.autotune, autotune
    # The package's own `__init__` would build its HIP extensions.
    sys.modules["aiter"] = package = ModuleType("aiter")
    package.__path__ = [str(from_pypi("amd-aiter", "0.1.7.post2.dev18") / "aiter")]
    devices = _module("utils._triton.arch_info")
    devices._ARCH_TO_DEVICE.setdefault(devices.get_arch(), "MI300X")


def _module(name: str) -> Any:
    return import_module(f"aiter.ops.triton.{name}")


def _tile(config: dict[str, Any]) -> tuple[int, ...]:
    """Rows, columns, and the depth of all rounds."""
    return config["BLOCK_SIZE_M"], config["BLOCK_SIZE_N"], config["BLOCK_SIZE_K"] * _ROUNDS


def _gemm_config(name: str, tokens: int) -> dict[str, Any]:
    """As for a square layer. The grid is then cut down to a row of tiles."""
    return dict(_module(name)._get_config(tokens, _HIDDEN, _HIDDEN))


def _gemm(tokens: int, tensors: Tensors, tiles: int) -> None:
    config = _gemm_config("gemm_a16w16", tokens)
    config["BLOCK_SIZE_K"] = min(config["BLOCK_SIZE_K"], 128)  # or Triton 3.9 runs out of LDS
    m, n, k = _tile(config)
    x, w = tensors.floats(min(m, tokens), k), tensors.floats(n * tiles, k)
    got = _module("gemm_a16w16").gemm_a16w16(x, w, config={**config, "SPLITK_BLOCK_SIZE": k})
    tensors.check(got, x.float() @ w.float().T)


def _gemm_8_bit(floating: bool, tensors: Tensors, tiles: int) -> None:
    import torch

    config = _gemm_config("gemm_a8w8", 4096)
    m, n, k = _tile(config)
    dtype = _module("utils.types").e4m3_dtype if floating else torch.int8
    x, w = ((tensors.floats(rows, k) * 24).to(dtype) for rows in (m, n * tiles))
    x_scale, w_scale = tensors.floats(m, 1).float(), tensors.floats(1, n * tiles).float()
    got = _module("gemm_a8w8").gemm_a8w8(x, w, x_scale, w_scale, config=config)
    tensors.check(got, x.float() @ w.float().T * x_scale * w_scale)


def _gemm_block_scaled(tensors: Tensors, tiles: int) -> None:
    config, fp8 = _gemm_config("gemm_a8w8_blockscale", 4096), _module("utils.types").e4m3_dtype
    m, n, k = _tile(config)
    x, w = (tensors.floats(rows, k, dtype=fp8) for rows in (m, n * tiles))
    x_scale, w_scale = (tensors.floats(rows, k // 128).float() for rows in (m, len(w) // 128))
    got = _module("gemm_a8w8_blockscale").gemm_a8w8_blockscale(
        x, w, x_scale, w_scale, config=config
    )
    weights = _scaled(w, w_scale.repeat_interleave(128, 0))
    tensors.check(got, _scaled(x, x_scale) @ weights.T)


def _gemm_mxfp4(tensors: Tensors, tiles: int) -> None:
    import torch

    config = _gemm_config("gemm_afp4wfp4", 4096)
    m, n, k = _tile(config)
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    values = torch.cat([magnitudes, -magnitudes])
    x, w = (tensors.integers(0, 256, rows, k // 2).byte() for rows in (m, n * tiles))
    x_scale, w_scale = (tensors.integers(124, 129, k // 32, len(each)).byte().T for each in (x, w))
    got = _module("gemm_afp4wfp4").gemm_afp4wfp4(x, w, x_scale, w_scale, config=config)
    left, right = (
        _scaled(values[_nibbles(codes)], (powers - 127.0).exp2())
        for codes, powers in ((x, x_scale), (w, w_scale))
    )
    tensors.check(got, left @ right.T)


def _scaled(values: Tensor, scales: Tensor) -> Tensor:
    """Each scale is for a run of the last axis."""
    return (values.float().unflatten(-1, (scales.shape[-1], -1)) * scales[..., None]).flatten(-2)


def _nibbles(packed: Tensor) -> Tensor:
    return (packed[..., None] >> packed.new_tensor([0, 4]) & 15).flatten(-2).long()


def _experts(tokens: int, int4: bool, tensors: Tensors, tiles: int) -> None:
    """Each token goes to both of two experts, in an order of its own for each."""
    import torch
    import triton.language as tl

    tables = _module("utils.moe_config_utils")
    config = tables.get_optimal_moe_config(torch.bfloat16, use_int4_w4a16=int4, M=tokens)
    m, n, k = _tile(config)
    x, shares = tensors.floats(m, k), tensors.floats(m, 2).float()
    if int4:
        w = tensors.integers(0, 256, 2, n * tiles, k // 2).byte()
        scales = tensors.floats(2, n * tiles, k // 128)
        weights = _scaled(_nibbles(w) - 8, scales)
    else:
        w = weights = tensors.floats(2, n * tiles, k)
        scales = None
    experts = torch.arange(2).int().cuda()
    order = torch.cat([2 * torch.randperm(m) + each for each in range(2)]).int().cuda()
    routing = shares, experts.repeat(m, 1), order, experts, experts.new_tensor([2 * m])
    out = x.new_empty(m, 2, n * tiles)
    kinds = False, False, int4, [0, 128] if int4 else None
    _module("moe_op").fused_moe(
        x, w, out, None, scales, None, *routing, True, 2, tl.bfloat16, *kinds, config
    )
    tensors.check(out, torch.einsum("mk,enk,me->men", x.float(), weights.float(), shares))


def _attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Causal, with the queries last. The axes are batch, token, head and channel."""
    q, k, v = (each.float().transpose(1, 2) for each in (q, k, v))
    scores = q @ k.mT / q.shape[3] ** 0.5
    unseen = scores.new_full(scores.shape[2:], -float("inf")).triu(1 + k.shape[2] - q.shape[2])
    return ((scores + unseen).softmax(3) @ v).transpose(1, 2)


def _flash_attention(head: int, tensors: Tensors, batch: int) -> None:
    """A block of queries, of two heads, after 512 other tokens."""
    q, (k, v) = tensors.floats(batch, 128, 2, head), tensors.floats(2, batch, 640, 2, head)
    tensors.check(_module("mha").flash_attn_func(q, k, v, causal=True), _attention(q, k, v))


def _flash_attention_backward(head: int, tensors: Tensors, batch: int) -> None:
    library = partial(_module("mha").flash_attn_func, causal=True)
    tensors.compare(library, _attention, *tensors.floats(3, batch, 256, 2, head))


def _pages(tensors: Tensors, batch: int, length: int) -> tuple[Tensor, ...]:
    """One head of keys and of values, the table of each sequence's pages, and the lengths."""
    import torch

    k, v = tensors.floats(2, batch * length // _PAGE, _PAGE, 1, _HEAD)
    table = torch.randperm(len(k)).int().view(batch, -1).cuda()
    return k, v, table, table.new_full((batch,), length)


def _paged_attention(tensors: Tensors, batch: int) -> None:
    import torch
    import triton.language as tl

    length, one = 256, torch.ones(1)
    k, v, table, lengths = _pages(tensors, batch, length)
    q = tensors.floats(batch, 8, _HEAD)
    out, caches = torch.empty_like(q), (each.view(-1, 1, _PAGE, _HEAD) for each in (k, v))
    _module("pa_decode").paged_attention_decode(
        out, q, *caches, lengths, table, _HEAD**-0.5, length, tl.bfloat16, one, one
    )
    tensors.check(out, _attention(q[:, None], k[table].flatten(1, 2), v[table].flatten(1, 2)))


def _unified_attention(queries: int, length: int, tensors: Tensors, batch: int) -> None:
    import torch

    k, v, table, lengths = _pages(tensors, batch, length)
    q = tensors.floats(batch, queries, 4, _HEAD)
    out, starts = torch.empty_like(q), torch.arange(batch + 1).int().cuda() * queries
    _module("unified_attention").unified_attention(
        *(q.flatten(0, 1), k, v, out.flatten(0, 1), starts, queries, lengths, length),
        *(_HEAD**-0.5, True, (-1, -1), table, 0, None, None, None),
    )
    tensors.check(out, _attention(q, k[table].flatten(1, 2), v[table].flatten(1, 2)))


def _latent_attention(tensors: Tensors, batch: int) -> None:
    """DeepSeek's decoding: 16 heads share a latent of 512, and 64 channels for the position."""
    import torch

    length, splits = 512, 2
    q, cache = tensors.floats(batch, 16, 576), tensors.floats(batch * length, 1, 576)
    starts, places = torch.arange(batch + 1) * length, torch.randperm(len(cache))
    out, parts = q.new_empty(batch, 16, 512), q.new_empty(batch, 16, splits, 513).float()
    _module("mla_decode_rope").decode_attention_fwd_grouped_rope(
        *(q, cache, cache[..., :512], out, starts.int().cuda(), places.int().cuda(), None),
        *(512, 64, None, None, parts, splits, 576**-0.5),
    )
    k = cache[places.view(batch, -1)]
    tensors.check(out, _attention(q[:, None], k, k[..., :512]))


def _add_rms_norm(tensors: Tensors, _: int) -> None:
    x, residual = tensors.floats(2, _ROWS_OF_A_PROGRAM, _HIDDEN)
    weight, out, total = tensors.floats(_HIDDEN), x.new_empty(x.shape), x.new_empty(x.shape)
    _module("rmsnorm").rmsnorm2d_fwd_with_add(out, x, residual, total, weight, 1e-5)
    tensors.check(total, x.float() + residual)
    tensors.check(out, rms_normed(x.float() + residual, 1e-5) * weight)


def _rms_norm_to_int8(tensors: Tensors, _: int) -> None:
    x, weight = tensors.floats(_ROWS_OF_A_PROGRAM, _HIDDEN), tensors.floats(_HIDDEN).sigmoid()
    out, scales = x.new_zeros(x.shape).char(), x.new_empty(len(x), 1).float()
    _module("rmsnorm").rmsnorm2d_fwd_with_dynamicquant(out, x, scales, weight, 1e-5)
    tensors.check(out * scales, rms_normed(x.float(), 1e-5) * weight, 0.03)


def _quantise(tensors: Tensors, rows: int) -> None:
    x = tensors.floats(rows, _HIDDEN)
    out = x.new_empty(x.shape, dtype=_module("utils.types").e4m3_dtype)
    scales = x.new_empty(rows, 1).float()
    _module("quant").dynamic_per_token_quant_fp8_i8(out, x, scales)
    tensors.check(_scaled(out, scales), x, 0.03)


_GEMM, _EXPERTS, _UNIFIED = (
    "_gemm_a16_w16_kernel",
    "_fused_moe_kernel",
    "kernel_unified_attention_2d",
)
OPERATIONS = [
    Operation(partial(_gemm, 4096), {"gemm#4096_tokens": _GEMM}, CDNA),
    Operation(partial(_gemm, 128), {"gemm#128_tokens": _GEMM}),
    Operation(partial(_gemm, 16), {"gemm#16_tokens": _GEMM}),
    Operation(partial(_gemm_8_bit, False), {"gemm_int8": "_gemm_a8w8_kernel"}),
    Operation(partial(_gemm_8_bit, True), {"gemm_fp8": "_gemm_a8w8_kernel"}, CDNA),
    Operation(_gemm_block_scaled, {"gemm_block_scaled": "_gemm_a8w8_blockscale_kernel"}, CDNA),
    Operation(_gemm_mxfp4, {"gemm_mxfp4": "_gemm_afp4_wfp4_kernel"}, ("gfx950",)),
    Operation(partial(_experts, 512, False), {"experts": _EXPERTS}),
    Operation(partial(_experts, 64, True), {"experts_int4": f"{_EXPERTS}_gptq_awq"}),
    Operation(partial(_flash_attention, 128), {"flash_attention#128": "_attn_fwd"}, CDNA),
    Operation(partial(_flash_attention, 64), {"flash_attention#64": "_attn_fwd"}),
    Operation(
        partial(_flash_attention_backward, 128),
        {"flash_attention_backward": "bwd_kernel_causal"},
        CDNA,
    ),
    Operation(_paged_attention, {"paged_attention": "_paged_attn_decode_v1_w_dot_kernel"}),
    Operation(partial(_unified_attention, 256, 512), {"unified_attention#prefill": _UNIFIED}),
    Operation(partial(_unified_attention, 1, 256), {"unified_attention#decode": _UNIFIED}),
    Operation(_latent_attention, {"latent_attention": "_fwd_grouped_kernel_stage1_rope"}),
    Operation(_add_rms_norm, {"add_rms_norm": "_fused_add_rmsnorm_kernel"}),
    Operation(_rms_norm_to_int8, {"rms_norm_to_int8": "_quant_rms_norm_kernel"}),
    Operation(_quantise, {"quantise_fp8": "_dynamic_per_token_quant_fp8_i8_kernel"}, CDNA),
]
RECIPES = recipes(__name__, OPERATIONS)
