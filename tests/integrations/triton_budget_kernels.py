import triton
import triton.language as tl


@triton.jit
def centre(x, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)
    tl.store(x + at, values - tl.max(values))


@triton.jit
def product(a, b, c, TILE: tl.constexpr):
    at = tl.arange(0, TILE)[:, None] * TILE + tl.arange(0, TILE)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@triton.jit
def unknown(x, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    values = tl.load(x + at)
    if BLOCK > 64:
        values = tl.inline_asm_elementwise("v_none $0, $1", "=v,v", [values], tl.float32, True, 1)
    tl.store(x + at, values)


def tuned(kernel, *configurations):
    configs = [triton.Config(each, num_warps=1) for each in configurations]
    return triton.autotune(configs, key=[])(kernel)


@triton.jit
def stores_profile(out, profile):
    tl.store(out, profile)
