"""`mattr`, "target-features" and "target-cpu" are honoured or refused."""

import re
import subprocess

import numpy as np
import pytest
from input_support import compiled, kernel, refused, relocatable, results

import wavesmith
from wavesmith.codeobject.emit import to_assembly
from wavesmith.driver import compile_module
from wavesmith.options import Options
from wavesmith.target.catalog import PROCESSORS
from wavesmith.target.instruction_set import form_name
from wavesmith.target.processors import get_target
from wavesmith.target.switches import NEEDED, OPTIONAL, TRAIT, switch_table

COUNT = """%mask = call i64 @llvm.amdgcn.ballot.i64(i1 true)
  %n = call i64 @llvm.ctpop.i64(i64 %mask)
  %r = trunc i64 %n to i32"""


def features(text):
    return f'"target-features"="{text}"'


WIDE, NARROW = features("+wavefrontsize64"), features("+wavefrontsize32")


def counter(attributes, linkage=""):
    return f"define {linkage} i32 @count() noinline {attributes} {{\n{COUNT}\nret i32 %r\n}}\n"


@pytest.mark.parametrize("mcpu", ["gfx1030", "gfx1100", "gfx1201"])
@pytest.mark.parametrize("asked", ["+wavefrontsize64", "-wavefrontsize32"])
def test_a_function_or_the_flag_asks_for_wave64(mcpu, asked):
    by_ir = compiled(kernel(COUNT, features(asked)), mcpu)
    for code in (by_ir, compiled(kernel(COUNT), mcpu, mattr=asked)):
        assert results(code, lanes=64) == [64] * 64
    assert results(wavesmith.assemble(by_ir.assembly), lanes=64) == [64] * 64


def test_check_takes_the_wave_size_from_the_ir():
    ir = kernel(COUNT, WIDE)
    assert wavesmith.check(ir, "gfx1100", quick=True)
    report = wavesmith.check(ir, code=compiled(kernel(COUNT), "gfx1100"), quick=True)
    assert "differs" in str(report)


def test_a_callee_that_states_no_wave_size_takes_its_callers():
    ir = kernel("%r = call i32 @count()", WIDE) + counter("")
    assert results(compiled(ir, "gfx1100"), lanes=64) == [64] * 64


def test_an_unused_function_has_no_say():
    ir = kernel(COUNT) + counter(f'{WIDE} "target-cpu"="gfx900"', "internal")
    assert results(compiled(ir, "gfx1100"), lanes=64) == [32] * 64


@pytest.mark.parametrize(
    ("ir", "mcpu", "mattr", "line"),
    [
        (kernel(attributes=WIDE), "gfx1100", "+wavefrontsize32", 1),
        (kernel(COUNT, NARROW), "gfx1100", "+wavefrontsize64", 1),
        (kernel(COUNT, NARROW), "gfx942", "", 1),
        (kernel('%r = call i32 asm "s_mov_b32 $0, exec_lo", "=s"()', NARROW), "gfx942", "", 1),
        (kernel("%r = call i32 @count()") + counter(WIDE), "gfx1100", "", 1),
        (kernel("%r = call i32 @count()", WIDE) + counter(NARROW), "gfx1100", "", 8),
        (kernel(attributes=WIDE) + kernel(COUNT, name="other"), "gfx1100", "", 8),
    ],
)
def test_wave_sizes_in_conflict(ir, mcpu, mattr, line):
    assert refused(ir, "the wave size is", mcpu, mattr=mattr) == line


def test_wave32_code_that_sees_no_lanes_may_be_widened():
    code = compiled(kernel(attributes=NARROW), "gfx1100", mattr="+wavefrontsize64")
    assert code.kernels["k"].metadata[".wavefront_size"] == 64


def test_objects_in_other_modes_are_not_linked():
    caller = kernel("%r = call i32 @count()") + "declare i32 @count()"

    def link(ours, theirs):
        parts = [relocatable(caller, "gfx1100", ours), relocatable(counter(""), "gfx1100", theirs)]
        return wavesmith.link(parts)

    assert results(link("+wavefrontsize64,+cumode", "+wavefrontsize64"), lanes=64) == [64] * 64
    with pytest.raises(wavesmith.Error, match="waves of 32"):
        link("+wavefrontsize64", "")
    with pytest.raises(wavesmith.Error, match="cumode"):
        link("", "+cumode")


@pytest.mark.parametrize(
    ("mcpu", "attribute", "field", "value"),
    [
        ("gfx1100", features("+cumode"), "workgroup_processor_mode", 0),
        ("gfx1100", features("-cumode"), "workgroup_processor_mode", 1),
        ("gfx942", features("+tgsplit"), "tg_split", 1),
        ("gfx942", '"amdgpu-tg-split"', "tg_split", 1),
    ],
)
def test_modes_reach_the_descriptor(mcpu, attribute, field, value):
    assert compiled(kernel(attributes=attribute), mcpu).kernels["k"].descriptor[field] == value


def test_xnack_and_sramecc_reach_the_target_id():
    flag = '!llvm.module.flags = !{!0}\n!0 = !{i32 1, !"amdgpu.sramecc", i32 1}'
    ir = kernel(attributes=features("-xnack")) + kernel(name="other") + flag
    assert compiled(ir).metadata["amdhsa.target"].endswith("gfx942:sramecc+:xnack-")
    assert refused(ir, "xnack is off for 'k', but on for the options", "gfx942:xnack+") == 1
    assert refused(ir, "sramecc is on for the module", mattr="-sramecc") == 16
    refused(kernel(), "both on and off", "gfx942:xnack+", mattr="-xnack")


def test_kernels_must_agree_on_cumode():
    ir = kernel(attributes=features("+cumode")) + kernel(name="other")
    assert refused(ir, "cumode is off for 'other', but on for 'k'", "gfx1100") == 8
    assert len(compiled(ir, "gfx1100", mattr="+cumode").kernels) == 2
    assert len(compiled(ir, "gfx942").kernels) == 2


@pytest.mark.parametrize(
    ("stated", "mcpu", "fits"),
    [
        ("gfx803", "fiji", True),
        ("gfx11-generic", "gfx1102", True),
        ("gfx1100", "gfx1151", True),
        ("generic", "gfx942", True),
        ("gfx90a", "gfx942", False),
        ("gfx942", "gfx950", False),
        ("gfx942", "gfx1100", False),
        ("gfx1030", "gfx1010", False),
    ],
)
def test_target_cpu(stated, mcpu, fits):
    ir = kernel(attributes=f'"target-cpu"="{stated}"')
    if fits:
        assert results(compiled(ir, mcpu), lanes=2) == [0, 1]
    else:
        assert refused(ir, f"target-cpu '{stated}'", mcpu) == 1


def test_a_triple_that_names_a_processor():
    triple = '\ntarget triple = "amdgpu9.42-amd-amdhsa"\n'
    assert results(compiled(triple + kernel(), "gfx950"), lanes=2) == [0, 1]
    assert refused(triple + kernel(), "not for gfx1100", "gfx1100") == 2
    fp8 = "%f = call float @llvm.amdgcn.cvt.f32.fp8(i32 %x, i32 0)\n%r = bitcast float %f to i32"
    assert refused(triple + kernel(fp8), "8-bit floats differ", "gfx950") == 5
    assert refused('target triple = "spir64"\n' + kernel(), "IR for 'spir64'") == 1


def test_unknown_features():
    refused(kernel(), "did you mean 'wavefrontsize", "gfx1100", mattr="+wavefrontsize46")
    assert refused(kernel(attributes=features("-later-insts")), "'later-insts'") == 1
    permitted = kernel(attributes=features("+later-insts,+gfx12-insts,+dot8-insts"))
    assert results(compiled(permitted), lanes=2) == [0, 1]
    assert refused(kernel(attributes=features("+enable-flat-scratch")), "on for", "gfx900") == 1


PAIR = """%f = uitofp i32 %x to float
  %v = insertelement <2 x float> <float 1.0, float 2.5>, float %f, i32 0
  %w = fmul <2 x float> %v, %v
  %a = extractelement <2 x float> %w, i32 0
  %b = extractelement <2 x float> %w, i32 1
  %s = fadd float %a, %b
  %r = fptoui float %s to i32"""
COPIES = """%p = getelementptr [4 x i32], ptr addrspace(1) %in, i32 %x
  %l = load volatile <2 x i32>, ptr addrspace(1) %p
  %s = shufflevector <2 x i32> %l, <2 x i32> %l, <4 x i32> <i32 1, i32 0, i32 1, i32 0>
  store volatile <4 x i32> %s, ptr addrspace(1) %p
  %r = extractelement <2 x i32> %l, i32 0"""
TWO = """%f = uitofp i32 %x to float
  %g = bitcast i32 %x to float
  %a = fmul float %f, 3.0
  %b = fadd float %g, 7.0
  %s = fsub float %b, %a
  %r = bitcast float %s to i32"""
BYTE = """%l = load volatile i32, ptr addrspace(1) %in
  %m = mul i32 %l, %x
  %h = lshr i32 %m, 16
  %r = sub i32 %x, %h"""
UNALIGNED = """%p = getelementptr i8, ptr addrspace(1) %in, i32 %x
  %r = load i32, ptr addrspace(1) %p, align 1"""
UNALIGNED_LDS = """%p = getelementptr i8, ptr addrspace(3) @lds, i32 %x
  store volatile i32 7, ptr addrspace(3) %p, align 1
  %r = add i32 %x, 0"""
XNOR = "%m = mul i32 %x, %x\n%a = xor i32 %m, %x\n%r = xor i32 %a, -1"


@pytest.mark.parametrize(
    ("feature", "mcpu", "body", "used"),
    [
        ("packed-fp32-ops", "gfx942", PAIR, "v_pk_"),
        ("packed-fp32-ops", "gfx90a", COPIES, "v_pk_"),
        ("vopd", "gfx1100", TWO, "v_dual_"),
        ("sdwa", "gfx900", BYTE, "_sdwa"),
        ("dl-insts", "gfx906", XNOR, "v_xnor"),
        ("unaligned-access-mode", "gfx942", UNALIGNED, "global_load_dword"),
        ("unaligned-buffer-access", "gfx942", UNALIGNED, "global_load_dword"),
        ("unaligned-access-mode", "gfx942", UNALIGNED_LDS, "ds_write_b32"),
        ("unaligned-ds-access", "gfx942", UNALIGNED_LDS, "ds_write_b32"),
    ],
)
def test_a_feature_that_is_turned_off_is_not_used(feature, mcpu, body, used):
    def module(attribute):
        text = kernel(body, attribute, parameters=", ptr addrspace(1) %in")
        return text + "@lds = addrspace(3) global [64 x i8] poison"

    def outcome(code):
        return results(code, np.arange(1 << 20, 1 << 26, 1 << 20, np.uint32), lanes=8)

    usual = compiled(module(""), mcpu)
    assert used in usual.assembly
    by_flag = compiled(module(features("+" + feature)), mcpu, mattr="-" + feature)
    for code in (by_flag, compiled(module(features("-" + feature)), mcpu)):
        assert used not in code.assembly
        assert outcome(code) == outcome(usual)


@pytest.mark.parametrize(
    ("feature", "body"),
    [
        ("dpp", "%r = call i32 @llvm.amdgcn.mov.dpp(i32 %x, i32 1, i32 15, i32 15, i1 true)"),
        ("dot7-insts", "%r = call i32 @llvm.amdgcn.udot4(i32 %x, i32 %x, i32 0, i1 false)"),
        ("dot7-insts", '%r = call i32 asm "v_dot4_u32_u8 $0, $1, $1, 0", "=v,v"(i32 %x)'),
        ("fp64", "%d = uitofp i32 %x to double\n%r = fptosi double %d to i32"),
        ("mai-insts", '%r = call i32 asm "v_accvgpr_read_b32 $0, a0", "=v"()'),
        ("sdwa", "%f = call float @llvm.amdgcn.cvt.f32.fp8(i32 %x, i32 1)\n"
            "%r = bitcast float %f to i32"),
    ],
)  # fmt: skip
def test_what_needs_a_feature_that_is_off_is_refused(feature, body):
    assert compiled(kernel(body)).kernels
    assert refused(kernel(body), "", mattr="-" + feature) == 3


def test_an_unaligned_buffer_access_needs_the_mode():
    ir = kernel("%r = load i32, ptr addrspace(7) %in, align 2", parameters=", ptr addrspace(7) %in")
    assert "buffer_load_dword" in compiled(ir).assembly
    assert refused(ir, "at alignment 2", mattr="-unaligned-access-mode") == 3


def test_arguments_are_not_preloaded_when_that_is_off():
    ir = kernel().replace("%out)", "inreg %out)")
    for mattr, dwords in (("", 2), ("-kernarg-preload", 0)):
        descriptor = compiled(ir, mattr=mattr).kernels["k"].descriptor
        assert descriptor["user_sgpr_kernarg_preload_length"] == dwords


@pytest.mark.parametrize("mcpu", ["gfx803", "gfx942", "gfx1100", "gfx1201"])
def test_precise_memory_waits_after_each_access(mcpu):
    body = "store i32 1, ptr addrspace(3) @lds\n" + UNALIGNED.replace("align 1", "align 4")
    ir = kernel(body, features("+precise-memory"), parameters=", ptr addrspace(1) %in")
    text = compiled(ir + "@lds = addrspace(3) global i32 poison", mcpu).assembly
    following = re.findall(r"^\t(?:s_load|global|flat|ds)_.*\n\t(\w+)", text, re.MULTILINE)
    assert len(following) >= 4 and all(name.startswith("s_wait") for name in following)


def forms_of(instructions):
    found = [each for each in instructions if each is not None]
    names = {form_name(each.name, form.variant) for each in found for form in each.forms}
    return names | {f"{each.name}:dual" for each in found if each.dual_opcode >= 0}


@pytest.mark.parametrize("name", [n for n, row in switch_table().items() if row.kind == OPTIONAL])
def test_an_optional_feature_takes_instructions_away(name):
    """Of the instructions that it should leave alone, every tenth is looked at."""
    switch = switch_table()[name]
    mcpu = [each.name for each in PROCESSORS if switch.is_on(each)][-1]
    mcpu = "gfx1201" if name == "g16" else mcpu  # LLVM has it on for gfx1250, which has no images
    whole, less = get_target(mcpu), get_target(mcpu, "-" + name)
    usable = whole.instructions.usable()
    gone = {each for each in forms_of(usable) if re.fullmatch(switch.pattern, each)}
    names = {each.partition(":")[0] for each in gone} | {each.name for each in usable[::10]}
    before, after = (forms_of(map(target.instruction, names)) for target in (whole, less))
    assert bool(before - after) == bool(switch.pattern)
    assert after == {each for each in before - gone if each.partition(":")[0] not in gone}


def test_the_other_features_cannot_be_switched():
    for switch in switch_table().values():
        for processor in PROCESSORS[::5] if switch.kind in (NEEDED, TRAIT) else []:
            same, other = "+-" if switch.is_on(processor) else "-+"
            assert not get_target(processor.name, same + switch.name).switches
            with pytest.raises(wavesmith.Error, match=switch.name):
                get_target(processor.name, other + switch.name)


@pytest.mark.llvm
def test_every_feature_of_llvm_has_a_row():
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", "-mattr=help"]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    listed = re.findall(r"^  (\S+) +- ", done.stderr.split("Available features")[1], re.MULTILINE)
    assert len(listed) > 200 and set(listed) <= switch_table().keys()


def test_the_triple_and_the_features_that_zig_writes():
    off = "-enable-ds128,-flat-for-global,-enable-flat-scratch,-max-private-element-size-4"
    text = f"""
    target triple = "amdgcn-amd-amdhsa5.0.0-unknown"
    define amdgpu_kernel void @k() "target-features"="{off},-trap-handler" {{
      call void @llvm.trap()
      unreachable
    }}"""
    assembly = to_assembly(compile_module(text, "", Options(get_target("gfx942"))))
    assert ".amdhsa_kernel k" in assembly and "s_trap" not in assembly
