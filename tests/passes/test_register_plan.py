"""Where a register goes decides which waits, nops and pairs the code has."""

import re

import wavesmith


def assembly(arguments, body, mcpu):
    text = f"""define amdgpu_kernel void @k(ptr addrspace(1) %p, {arguments}) {{
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %at = getelementptr <4 x float>, ptr addrspace(1) %p, i32 %id
  {body}
  ret void
}}"""
    return wavesmith.compile(text, mcpu, verify=True).assembly


def test_independent_chains_pair_up_under_the_parity_rule():
    steps = [
        f"%x{n + 1} = {('fmul', 'fadd')[n % 2]} <4 x float> %x{n}, {'%y' if n % 3 else f'%x{n}'}"
        for n in range(8)
    ]
    body = """%x0 = load <4 x float>, ptr addrspace(1) %at
  %next = getelementptr <4 x float>, ptr addrspace(1) %at, i32 64
  %y = load <4 x float>, ptr addrspace(1) %next
  {}
  store <4 x float> %x8, ptr addrspace(1) %at""".format("\n".join(steps))
    text = assembly("i32 %n", body, "gfx1100")
    assert len(re.findall(r"v_dual_(mul|add)_f32", text)) >= 30  # of 32


def test_a_run_of_loads_keeps_its_address():
    """With XNACK it may be replayed, so a load over the address would need a nop."""
    loads = [
        f"""%a{n} = getelementptr i32, ptr addrspace(1) %at, i32 {n * 200}
  %x{n} = load i32, ptr addrspace(1) %a{n}
  %s{n + 1} = xor i32 %s{n}, %x{n}"""
        for n in range(4)
    ]
    body = "\n".join([*loads, "store i32 %s4, ptr addrspace(1) %p"])
    text = assembly("i32 %s0", body, "gfx942")
    assert re.search(r"(\s+global_load_dword .*){4}", text)


def test_scalar_arithmetic_keeps_clear_of_what_vector_instructions_have_read():
    steps = [
        f"""%t{n} = mul i32 %s{n}, %s{n}
  %s{n + 1} = xor i32 %t{n}, {n + 1000}
  %v{n + 1} = mul i32 %v{n}, %s{n + 1}"""
        for n in range(6)
    ]
    body = "\n".join(["%v0 = add i32 %id, 1", *steps, "store i32 %v6, ptr addrspace(1) %at"])
    text = assembly("i32 %s0", body, "gfx1201")
    assert text.count("s_mul_i32") == 6 and "s_wait_alu" not in text
