"""Kernels of any size, each stretching the compiler in one direction."""

from collections.abc import Callable

HEAD = """define amdgpu_kernel void @{name}(ptr addrspace(1) %p, i32 %n) {{
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr i32, ptr addrspace(1) %p, i32 %id
  %x0 = load i32, ptr addrspace(1) %at"""


def kernel(lines: list[str], result: str, name: str = "k") -> str:
    tail = [f"store i32 {result}, ptr addrspace(1) %at", "ret void", "}", ""]
    return "\n".join([HEAD.format(name=name), *lines, *tail])


def mix(result: str, value: str, n: int) -> list[str]:
    """Three instructions that no algebra shortens."""
    return [
        f"{result}.a = mul i32 {value}, {2 * n + 3}",
        f"{result}.b = lshr i32 {value}, {n % 13 + 1}",
        f"{result} = xor i32 {result}.a, {result}.b",
    ]


def long_block(size: int, name: str = "k") -> str:
    steps = size // 3
    lines = [line for n in range(steps) for line in mix(f"%x{n + 1}", f"%x{n}", n)]
    return kernel(lines, f"%x{steps}", name)


def many_blocks(size: int) -> str:
    steps, lines, before = size // 8, [], "entry"
    for n in range(steps):
        lines += [
            f"%c{n} = icmp ult i32 {'%n' if n % 3 == 0 else f'%x{n}'}, {n * 7919}",
            f"br i1 %c{n}, label %then{n}, label %join{n}",
            f"then{n}:",
            *mix(f"%y{n}", f"%x{n}", n),
            f"store i32 %y{n}, ptr addrspace(1) %at",
            f"br label %join{n}",
            f"join{n}:",
            f"%x{n + 1} = phi i32 [ %x{n}, %{before} ], [ %y{n}, %then{n} ]",
        ]
        before = f"join{n}"
    return kernel(lines, f"%x{steps}")


def deep_nest(size: int) -> str:
    """Branches within branches, every sixteenth a divergent one."""
    depth, lines = size // 8, ["br label %in0"]
    for n in range(depth):
        lines += [
            f"in{n}:",
            *mix(f"%x{n + 1}", f"%x{n}", n),
            f"store i32 %x{n + 1}, ptr addrspace(1) %at",
            f"%c{n} = icmp ne i32 {f'%x{n + 1}' if n % 16 == 0 else '%n'}, {n}",
            f"br i1 %c{n}, label %in{n + 1}, label %out{n}",
        ]
    lines += [f"in{depth}:", f"br label %out{depth - 1}"]
    for n in reversed(range(depth)):
        lines += [f"out{n}:", f"store volatile i32 {n}, ptr addrspace(1) %p"]
        lines += [f"br label %out{n - 1}"] if n else []
    return kernel(lines, "%x0")


def deep_loops(size: int) -> str:
    """Nests of loops, one after another, each at most 400 deep."""
    count, lines, before = size // 10, [], "entry"
    for first in range(0, count, 400):
        levels = range(first, min(first + 400, count))
        for n in levels:
            lines += [
                f"br label %head{n}",
                f"head{n}:",
                f"%i{n} = phi i32 [ 0, %{before} ], [ %next{n}, %latch{n} ]",
                f"%y{n} = xor i32 %i{n}, %x{n}",
                *mix(f"%x{n + 1}", f"%y{n}", n),
            ]
            before = f"head{n}"
        lines += [f"store volatile i32 %x{n + 1}, ptr addrspace(1) %at", f"br label %latch{n}"]
        before = f"after{first}"
        for n in reversed(levels):
            outer = f"latch{n - 1}" if n > first else before
            lines += [
                f"latch{n}:",
                f"%next{n} = add i32 %i{n}, 1",
                f"%c{n} = icmp slt i32 %next{n}, %n",
                f"br i1 %c{n}, label %head{n}, label %{outer}",
            ]
        lines.append(f"{before}:")
    return kernel(lines, f"%x{count}")


def many_live(size: int) -> str:
    count = size // 3
    lines = [f"%v{n} = load volatile i32, ptr addrspace(1) %at" for n in range(count)]
    for n in range(count):
        lines += [
            f"%x{n + 1} = add i32 %x{n}, %v{n * 7919 % count}",
            f"store volatile i32 %x{n + 1}, ptr addrspace(1) %at",
        ]
    return kernel(lines, f"%x{count}")


def live_across_blocks(size: int) -> str:
    count = size // 6
    lines = [f"%v{n} = load volatile i32, ptr addrspace(1) %at" for n in range(count)]
    for n in range(count):
        lines += [
            f"%x{n + 1} = add i32 %x{n}, %v{n}",
            f"%c{n} = icmp ugt i32 %x{n + 1}, %n",
            f"br i1 %c{n}, label %then{n}, label %join{n}",
            f"then{n}:",
            f"store volatile i32 %x{n + 1}, ptr addrspace(1) %at",
            f"br label %join{n}",
            f"join{n}:",
        ]
    return kernel(lines, f"%x{count}")


def wide_switch(size: int) -> str:
    count = size // 5
    cases = " ".join(f"i32 {3 * n}, label %case{n}" for n in range(count))
    lines = [f"switch i32 %x0, label %done [ {cases} ]"]
    for n in range(count):
        lines += [f"case{n}:", *mix(f"%y{n}", "%x0", n), "br label %done"]
    arms = "".join(f", [ %y{n}, %case{n} ]" for n in range(count))
    return kernel([*lines, "done:", f"%r = phi i32 [ 0, %entry ]{arms}"], "%r")


def many_functions(size: int) -> str:
    return "".join(long_block(45, f"k{n}") for n in range(size // 50))


FAMILIES: dict[str, Callable[[int], str]] = {
    family.__name__: family
    for family in (
        long_block,
        many_blocks,
        deep_nest,
        deep_loops,
        many_live,
        live_across_blocks,
        wide_switch,
        many_functions,
    )
}
