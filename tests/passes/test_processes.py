"""A large module's functions are shared among processes, and nothing else tells that they were."""

import os

import pytest

import wavesmith
from benchmarks.families import HEAD, call_graph, long_block, many_functions, wide_calls
from wavesmith import parallel
from wavesmith.analysis.call_graph import are_unrelated
from wavesmith.cli import llc
from wavesmith.ir.reader import read_module

SIZE = 5400
LDS_USE = """
  %slot = getelementptr [{size} x i32], ptr addrspace(3) @lds{n}, i32 0, i32 %id
  store i32 %x0, ptr addrspace(3) %slot
  %never = icmp ugt i32 %id, 5000
  br i1 %never, label %dead, label %rest
dead:
  store volatile i32 0, ptr addrspace(3) @unused
  br label %rest
rest:"""
LOCATIONS = """
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "many.c", directory: "/src")
!2 = !{i32 2, !"Debug Info Version", i32 3}
"""


def with_lds():
    """Each kernel has its own amount, and part of it is used only until it is optimised."""
    parts = ["@unused = internal addrspace(3) global [99 x i32] poison\n"]
    for n in range(8):
        head, size = HEAD.format(name=f"k{n}"), 64 * (n + 1)
        parts.append(f"@lds{n} = internal addrspace(3) global [{size} x i32] poison\n")
        body = long_block(SIZE // 8, f"k{n}")
        parts.append(body.replace(head, head + LDS_USE.format(n=n, size=size)))
    return "".join(parts)


def with_locations():
    lines, nodes, scope = [], [], 0
    for number, line in enumerate(many_functions(SIZE).split("\n"), 10):
        if line.startswith("define"):
            scope = number
            nodes.append(
                f'!{number} = distinct !DISubprogram(name: "k{number}", file: !1, unit: !0)'
            )
            lines.append(line.replace(" {", f" !dbg !{number} {{"))
        elif " = " in line:
            nodes.append(f"!{number} = !DILocation(line: {number // 4}, scope: !{scope})")
            lines.append(f"{line}, !dbg !{number}")
        else:
            lines.append(line)
    return "\n".join(lines) + LOCATIONS + "\n".join(nodes)


def with_shared_lds():
    helper = """
    define internal void @helper() noinline {
      store volatile i32 1, ptr addrspace(3) @lds0
      ret void
    }
    """
    return with_lds().replace("ret void", "call void @helper()\nret void") + helper


MODULES = {
    "kernels": lambda: many_functions(SIZE),
    "lds": with_lds,
    "shared lds": with_shared_lds,
    "locations": with_locations,
    "calls": lambda: wide_calls(800) + many_functions(SIZE),
}


@pytest.fixture
def forks(monkeypatch):
    made, fork = [], os.fork

    def counted():
        made.append(fork())
        return made[-1]

    monkeypatch.setattr(os, "fork", counted)
    monkeypatch.setattr("sys._current_frames", lambda: {0: None})  # pytest's workers have a thread
    return made


@pytest.mark.parametrize("name", MODULES)
def test_the_bytes_are_those_of_one_process(name, forks):
    ir, mcpu = MODULES[name](), "gfx1100" if name == "kernels" else "gfx942"
    alone = wavesmith.compile(ir, mcpu, jobs=1)
    assert not forks
    shared = wavesmith.compile(ir, mcpu, jobs=2)
    assert len(forks) == 1
    assert shared.elf == alone.elf


def test_taking_one_function_at_a_time_changes_nothing(tmp_path, capsys):
    (tmp_path / "k.ll").write_text(many_functions(200) + long_block(100, "long"))
    for name, flags in (("apart", []), ("together", ["-print-after=sink"])):
        llc.run(["-mcpu=gfx942", *flags, f"{tmp_path}/k.ll", "-o", f"{tmp_path}/{name}.s"])
    assert capsys.readouterr().err.count("@long(") == 1
    assert (tmp_path / "apart.s").read_text() == (tmp_path / "together.s").read_text()


def test_so_is_the_assembly(forks, tmp_path):
    (tmp_path / "k.ll").write_text(MODULES["calls"]())
    for jobs in (1, 2):
        llc.run(
            ["-mcpu=gfx1100", f"-jobs={jobs}", f"{tmp_path}/k.ll", "-o", f"{tmp_path}/{jobs}.s"]
        )
    assert len(forks) == 1
    assert (tmp_path / "1.s").read_text() == (tmp_path / "2.s").read_text()


@pytest.mark.parametrize("kernel", [0, 1])
def test_an_error_in_any_share_is_reported_as_one_process_would(kernel, forks):
    head = HEAD.format(name=f"k{kernel}")
    ir = many_functions(SIZE).replace(head, head + '\ncall void asm "s_unknown", ""()')
    with pytest.raises(wavesmith.Error, match="s_unknown") as caught:
        wavesmith.compile(ir, "gfx942", jobs=2)
    assert len(forks) == 1
    assert caught.value.line == ir[: ir.index("s_unknown")].count("\n") + 1
    with pytest.raises(ChildProcessError):
        os.waitpid(forks[0], os.WNOHANG)


def test_functions_that_call_each_other_stay_in_one_share():
    assert parallel.share_out(read_module(call_graph(2000)), 2) == []


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ("void @f() { ret void }", True),
        ("internal void @f() { ret void }", False),
        ("void @f() { store i32 0, ptr addrspace(3) @lds\n ret void }", False),
        ("amdgpu_kernel void @f() { store i32 0, ptr addrspace(3) @lds\n ret void }", True),
        ("amdgpu_kernel void @f(ptr %to) { call void %to()\n ret void }", False),
    ],
)
def test_functions_are_optimised_apart_only_if_unrelated(function, expected):
    ir = f"@lds = addrspace(3) global i32 poison\n{long_block(9)}define {function}"
    assert are_unrelated(read_module(ir)) == expected
