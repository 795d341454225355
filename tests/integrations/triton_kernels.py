import triton
import triton.language as tl


@triton.jit
def saxpy(y, x, a, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, a * tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def copy_rows(out, source, strides, scale: tl.float16):
    row, i = tl.program_id(1), tl.arange(0, 8)
    values = tl.load(source + row * strides[0] + i * strides[1])
    tl.store(out + row * 8 + i, scale * values.to(tl.float32))


@triton.jit
def move_tile(source, out):
    out.store([0, 0], source.load([2, 4]))


@triton.jit
def talk(x, limit):
    values = tl.load(x + tl.program_id(0) * 32 + tl.arange(0, 32))
    tl.device_assert(values < limit, "too large")
    tl.device_print("half", values / 2)


@triton.jit
def bad_assembly(x):
    tl.store(x, tl.inline_asm_elementwise("v_nonsense $0, $1", "=v,v", [x], tl.int32, True, 1))


tuned = triton.autotune(
    [triton.Config({"BLOCK": 64}, num_warps=8), triton.Config({"BLOCK": 512}, num_warps=1)],
    key=["n"],
    restore_value=["y"],
)(saxpy)


@triton.jit
def total(out, x):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 256))))
