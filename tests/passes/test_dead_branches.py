"""An instruction that the processor lacks is no error where the wave size makes it dead."""

import pytest

import wavesmith

HELPERS = """
define internal i32 @size() noinline {
  %slot = alloca i32, addrspace(5)
  %flat = addrspacecast ptr addrspace(5) %slot to ptr
  %n = call i32 @llvm.amdgcn.wavefrontsize()
  store i32 %n, ptr %flat
  %r = load i32, ptr %flat
  ret i32 %r
}
define linkonce_odr i1 @is_narrow() noinline optnone {
  %n = call i32 @size()
  %r = icmp eq i32 %n, 32
  ret i1 %r
}
define internal i1 @has(i32 %lanes) alwaysinline {
  %n = call i32 @llvm.amdgcn.wavefrontsize()
  %r = icmp eq i32 %n, %lanes
  ret i1 %r
}
define internal i32 @exchange(i32 %x) noinline ATTRIBUTES {
  %r = call i32 @llvm.amdgcn.permlanex16(i32 %x, i32 %x, i32 0, i32 0, i1 0, i1 0)
  ret i32 %r
}"""
BRANCH = "br i1 %c, label %narrow, label %done"
TESTS = {
    "helper": f"%c = call i1 @is_narrow()\n{BRANCH}",
    "inlined": f"%c = call i1 @has(i32 32)\n{BRANCH}",
    "and": f"%c = and i1 %any, %is\n{BRANCH}",
    "or": f"%no = xor i1 %is, true\n%skip = or i1 %no, %any\n%c = xor i1 %skip, true\n{BRANCH}",
    "select": f"%c = select i1 %any, i1 %is, i1 false\n{BRANCH}",
    "expect": f"%c = call i1 @llvm.expect.i1(i1 %is, i1 true)\n{BRANCH}",
    "switch": "switch i32 %n, label %done [i32 32, label %narrow]",
    "phi": f"br i1 %any, label %more, label %join\nmore:\nbr label %join\njoin:\n"
    f"%c = phi i1 [false, %entry], [%is, %more]\n{BRANCH}",
    "alloca": f"%slot = alloca i1\nstore i1 %is, ptr %slot\n%c = load i1, ptr %slot\n{BRANCH}",
}


def module(test, attributes=""):
    return f"""define amdgpu_kernel void @k(ptr addrspace(1) %out, i1 %any) {{
    entry:
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      %n = call i32 @llvm.amdgcn.wavefrontsize()
      %is = icmp eq i32 %n, 32
      {test}
    narrow:
      %x = call i32 @llvm.amdgcn.permlane16(i32 %id, i32 %id, i32 0, i32 0, i1 0, i1 0)
      %y = call i32 @exchange(i32 %x)
      store i32 %y, ptr addrspace(1) %out
      br label %done
    done:
      ret void
    }}{HELPERS.replace("ATTRIBUTES", attributes)}"""


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("shape", TESTS)
def test_only_the_live_branch_is_compiled(shape, level):
    for mcpu, is_live in (("gfx942", False), ("gfx1100", True)):
        code = wavesmith.compile(module(TESTS[shape]), mcpu, opt_level=level, verify=True)
        assert ("v_permlanex16" in code.assembly) == is_live


def test_a_dead_callee_may_ask_for_the_other_wave_size():
    text = module(TESTS["helper"], '"target-features"="+wavefrontsize32"')
    assert "exchange" not in wavesmith.compile(text, "gfx942", opt_level=0).assembly


def test_a_helper_that_may_be_replaced_gives_no_answer():
    text = module(TESTS["helper"]).replace("linkonce_odr", "weak")
    with pytest.raises(wavesmith.Error, match="has no v_permlane"):
        wavesmith.compile(text, "gfx942")
