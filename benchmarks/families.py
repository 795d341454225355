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


def deep_loops(size: int, depth: int = 400) -> str:
    """Nests of loops, one after another, each at most `depth` deep."""
    count, lines, before = size // 10, [], "entry"
    for first in range(0, count, depth):
        levels = range(first, min(first + depth, count))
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


def _callee(name: str, callees: list[str], n: int) -> str:
    lines = [f"define internal i32 @{name}(i32 %x0) noinline {{", *mix("%x1", "%x0", n)]
    for k, callee in enumerate(callees, 1):
        lines += [f"%y{k} = call i32 @{callee}(i32 %x{k})", *mix(f"%x{k + 1}", f"%y{k}", n + k)]
    return "\n".join([*lines, f"ret i32 %x{len(callees) + 1}", "}", ""])


def call_chain(size: int) -> str:
    count = size // 16
    callees = [_callee(f"f{n}", [f"f{n + 1}"] if n + 1 < count else [], n) for n in range(count)]
    return "".join(callees) + kernel(["%r = call i32 @f0(i32 %x0)"], "%r")


def inlined_chain(size: int) -> str:
    return call_chain(size).replace(" noinline", "")


def wide_calls(size: int) -> str:
    """One kernel calls every function."""
    count = size // 16
    lines = [f"%x{n + 1} = call i32 @f{n}(i32 %x{n})" for n in range(count)]
    return "".join(_callee(f"f{n}", [], n) for n in range(count)) + kernel(lines, f"%x{count}")


def call_graph(size: int) -> str:
    """Each function calls three later ones, and each tenth is called by a kernel."""
    count, parts = size // 20, []
    for n in range(count):
        later = [f"f{k}" for k in (n + 1, n + 7, 2 * n + 2) if k < count]
        parts.append(_callee(f"f{n}", later, n))
        if n % 10 == 0:
            parts.append(kernel([f"%r = call i32 @f{n}(i32 %x0)"], "%r", f"k{n}"))
    return "".join(parts)


def constant_table(size: int) -> str:
    """Twenty constants stand for an instruction."""
    type = f"[{20 * size} x i32]"
    numbers = ", ".join(f"i32 {n * 2654435761 % (1 << 31)}" for n in range(20 * size))
    lines = [
        f"%entry.at = getelementptr {type}, ptr addrspace(4) @table, i32 0, i32 %x0",
        "%r = load i32, ptr addrspace(4) %entry.at",
    ]
    return f"@table = addrspace(4) constant {type} [{numbers}]\n" + kernel(lines, "%r")


def many_allocas(size: int) -> str:
    """As without optimisation: variables, and every tenth an array that a lane indexes."""
    count = size // 10
    lines = ["%lane = and i32 %id, 3"]
    lines += [f"%s{n} = alloca [4 x i32], addrspace(5)" for n in range(count)]
    for n in range(count):
        index = "%lane" if n % 10 == 0 else n % 4
        lines += [
            f"%e{n} = getelementptr [4 x i32], ptr addrspace(5) %s{n}, i32 0, i32 {index}",
            f"store i32 %x{n}, ptr addrspace(5) %e{n}",
            f"%c{n} = icmp ult i32 %x{n}, %n",
            f"br i1 %c{n}, label %then{n}, label %join{n}",
            f"then{n}:",
            f"store i32 {n}, ptr addrspace(5) %e{n}",
            f"br label %join{n}",
            f"join{n}:",
            f"%y{n} = load i32, ptr addrspace(5) %e{n}",
            *mix(f"%x{n + 1}", f"%y{n}", n),
        ]
    return kernel(lines, f"%x{count}")


def state_machine(size: int) -> str:
    """A loop around a switch, each of whose cases picks the next."""
    count = size // 8
    cases = " ".join(f"i32 {n}, label %case{n}" for n in range(count))
    lines = ["br label %head", "head:"]
    for name, first, next in (("state", "0", "to"), ("x", "%x0", "y")):
        arms = "".join(f", [ %{next}{n}, %case{n} ]" for n in range(count))
        lines.append(f"%{name} = phi i32 [ {first}, %entry ]{arms}")
    lines.append(f"switch i32 %state, label %done [ {cases} ]")
    for n in range(count):
        lines += [
            f"case{n}:",
            *mix(f"%y{n}", "%x", n),
            f"%c{n} = icmp ult i32 %y{n}, %n",
            f"%to{n} = select i1 %c{n}, i32 {n * 7 % count}, i32 {n + 1}",
            "br label %head",
        ]
    return kernel([*lines, "done:"], "%x")


def pipelined_loop(size: int) -> str:
    """One long round of matrix products, each of whose factors is loaded a round before."""
    count, half, total = size // 6, "<4 x half>", "<4 x float>"
    lines = ["br label %loop", "loop:", "%i = phi i32 [ 0, %entry ], [ %next, %loop ]"]
    carried = range(min(count, 16))
    lines += [f"%a{n} = phi {half} [ zeroinitializer, %entry ], [ %l{n}, %loop ]" for n in carried]
    lines += [
        f"%s{n} = phi {total} [ zeroinitializer, %entry ], [ %s{count + n}, %loop ]"
        for n in range(4)
    ]
    for n in range(count):
        factor = f"%a{n}" if n in carried else f"%l{n - 16}"
        lines += [
            f"%j{n} = add i32 %i, {64 * n}",
            f"%k{n} = xor i32 %j{n}, %id",
            f"%p{n} = getelementptr {half}, ptr addrspace(1) %p, i32 %k{n}",
            f"%l{n} = load {half}, ptr addrspace(1) %p{n}",
            f"%b{n} = fadd {half} {factor}, {factor}",
            f"%s{n + 4} = call {total} @llvm.amdgcn.mfma.f32.16x16x16f16"
            f"({half} {factor}, {half} %b{n}, {total} %s{n}, i32 0, i32 0, i32 0)",
        ]
    lines += ["%next = add i32 %i, 1", "%more = icmp slt i32 %next, %n"]
    lines += ["br i1 %more, label %loop, label %done", "done:"]
    lines += [f"store volatile {total} %s{count + n}, ptr addrspace(1) %at" for n in range(4)]
    return kernel(lines, "%x0")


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
        call_chain,
        inlined_chain,
        wide_calls,
        call_graph,
        constant_table,
        many_allocas,
        state_machine,
        pipelined_loop,
    )
}
