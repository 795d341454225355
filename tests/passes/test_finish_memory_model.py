"""Atomics, fences and volatile accesses get the code that the memory model prescribes."""

import itertools
import re
import subprocess

import pytest

import wavesmith

# Every kind of access is outstanding before the one under test, so no wait can be left out.
KERNEL = """
define amdgpu_kernel void @{name}(ptr addrspace({space}) %base, ptr addrspace(1) %out) {{
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %p = getelementptr i32, ptr addrspace({space}) %base, i32 %id
  %q = getelementptr i32, ptr addrspace(1) %out, i32 %id
  %l = inttoptr i32 %id to ptr addrspace(3)
  call void asm sideeffect "", "v,v,v"(ptr addrspace({space}) %p, ptr addrspace(1) %q, i32 %id)
  %early = load atomic i32, ptr addrspace(1) %q syncscope("wavefront") monotonic, align 4
  store atomic i32 %id, ptr addrspace(1) %q syncscope("wavefront") monotonic, align 4
  store atomic i32 %id, ptr addrspace(3) %l syncscope("wavefront") monotonic, align 4
  call void asm sideeffect "; begin", ""()
  {body}
  call void asm sideeffect "; end", ""()
  call void asm sideeffect "", "v,v"(i32 %early, i32 {result})
  ret void
}}
"""
ACCESSES = {
    "load": "%v = load atomic i32, {pointer} {scope} {ordering}, align 4",
    "store": "store atomic i32 %id, {pointer} {scope} {ordering}, align 4",
    "update": "%unused = atomicrmw add {pointer}, i32 %id {scope} {ordering}",
    "fetch": "%v = atomicrmw add {pointer}, i32 %id {scope} {ordering}",
    "fence": "fence {scope} {ordering}",
    "volatile_load": "%v = load volatile i32, {pointer}",
    "volatile_store": "store volatile i32 %id, {pointer}",
    "streaming_load": "%v = load i32, {pointer}, !nontemporal !{{i32 1}}",
    "streaming_store": "store i32 %id, {pointer}, !nontemporal !{{i32 1}}",
}
COUNTERS = {"vm": "load", "vs": "store", "lgkm": "ds"}


def kernel(name, access, space, scope, ordering):
    body = ACCESSES[access].format(
        pointer=f"ptr addrspace({space}) %p",
        scope=f'syncscope("{scope}")' if scope else "",
        ordering=ordering,
    )
    return KERNEL.format(name=name, space=space, body=body, result="%v" if "%v" in body else "0")


def sequences(assembly):
    """For each kernel: the access with its bits, cache instructions, and counters waited for."""
    found = []
    for text in re.findall(r"; begin\n(.*?); end", assembly, re.DOTALL):
        steps = []
        for line in re.findall(r"^\s*([a-z].*?)\s*(?:;.*)?$", text, re.MULTILINE):
            if line.startswith("s_wait"):
                names = re.findall(r"(vm|vs|lgkm|load|store|ds)cnt", line)
                earlier = steps.pop() if steps and isinstance(steps[-1], set) else set()
                steps.append(earlier | {COUNTERS.get(name, name) for name in names})
            elif re.match(r"\w+_(inv|wb|gl[01])", line):
                steps.append(line)
            elif re.match(r"(global|flat|buffer|ds)_", line):
                bits = re.findall(r"\b(?:[gsd]lc|sc[01]|nt|th:\w+|scope:\w+)\b", line)
                steps.append(" ".join(["access", *bits]))
        found.append([step for step in steps if step])
    return found


@pytest.mark.parametrize(
    ("processor", "mattr", "case", "expected"),
    [
        ("gfx942", "", ("fetch", 1, "agent", "seq_cst"),
         ["buffer_wbl2 sc1", {"load", "ds"}, "access sc0", {"load"}, "buffer_inv sc1"]),
        ("gfx942", "", ("store", 1, "agent-one-as", "release"),
         ["buffer_wbl2 sc1", {"load"}, "access sc1"]),
        ("gfx942", "", ("fence", 1, "workgroup", "acq_rel"), [{"ds"}]),
        ("gfx942", "+tgsplit", ("fence", 1, "workgroup", "acquire"),
         [{"load", "ds"}, "buffer_inv sc0"]),
        ("gfx1100", "", ("fence", 1, "workgroup", "acq_rel"),
         [{"load", "store", "ds"}, "buffer_gl0_inv"]),
        ("gfx1100", "+cumode", ("fence", 1, "workgroup", "acquire"), [{"ds"}]),
        ("gfx1100", "", ("volatile_store", 1, "", ""), ["access dlc", {"store"}]),
        ("gfx1201", "", ("load", 1, "", "acquire"),
         ["access scope:SCOPE_SYS", {"load"}, "global_inv scope:SCOPE_SYS"]),
        # An earlier load that is still under way could bring a stale line back.
        ("gfx1100", "", ("update", 1, "agent", "acquire"),
         ["access", {"load", "store"}, "buffer_gl1_inv", "buffer_gl0_inv"]),
        ("gfx1201", "", ("update", 1, "agent", "acquire"),
         ["access scope:SCOPE_DEV", {"load", "store"}, "global_inv scope:SCOPE_DEV"]),
        ("gfx1201", "", ("load", 3, "workgroup", "acquire"),
         ["access", {"load", "ds"}, "global_inv scope:SCOPE_SE"]),
        ("gfx900", "", ("update", 3, "wavefront", "seq_cst"), ["access"]),
    ],
)  # fmt: skip
def test_sequences(processor, mattr, case, expected):
    code = wavesmith.compile(kernel("k", *case), mcpu=processor, mattr=mattr)
    assert sequences(code.assembly) == [expected]


def all_cases():
    scopes = ["workgroup", "agent", "", "agent-one-as"]
    orderings = {"load": "acquire", "store": "release", "update": "acq_rel", "fetch": "acquire"}
    for (access, ordering), space, scope in itertools.product(orderings.items(), [1, 3], scopes):
        yield from [(access, space, scope, each) for each in (ordering, "seq_cst")]
    yield from itertools.product(["fence"], [1], scopes, ["acquire", "release"])
    yield from [(access, 1, "", "") for access in ACCESSES if "_" in access]


@pytest.mark.llvm
@pytest.mark.parametrize(
    ("processor", "mattr"),
    [("gfx600", ""), ("gfx803", ""), ("gfx90a", ""), ("gfx942", ""), ("gfx1030", ""),
     ("gfx1100", ""), ("gfx1100", "+cumode"), ("gfx1201", "")],
)  # fmt: skip
def test_sequences_are_those_of_llc(processor, mattr):
    cases = list(all_cases())
    text = "".join(kernel(f"k{number}", *case) for number, case in enumerate(cases))
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={processor}", f"-mattr={mattr}"]
    command += ["-amdgpu-atomic-optimizer-strategy=None", "-enable-misched=false"]
    theirs = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    ours = wavesmith.compile(text, mcpu=processor, mattr=mattr, opt_level=0).assembly
    for case, mine, other in zip(cases, sequences(ours), sequences(theirs), strict=True):
        if case[0] != "store" and case[1::2] == (3, "acquire") and other[1:] and "12" in processor:
            other[1].add("load")  # llc lets earlier loads pass this invalidation
        assert mine == other, case
