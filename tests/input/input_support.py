"""Small modules, and what becomes of them."""

import numpy as np
import pytest

import wavesmith
from wavesmith.codeobject.elf_writer import write_elf
from wavesmith.codeobject.emit import to_object
from wavesmith.driver import compile_module
from wavesmith.options import Options
from wavesmith.target.processors import get_target


def kernel(body="%r = add i32 %x, 0", attributes="", name="k", parameters=""):
    """`body` makes %r from the work-item's id, %x. It is the third line."""
    return f"""define amdgpu_kernel void @{name}(ptr addrspace(1) %out{parameters}) {attributes} {{
  %x = call i32 @llvm.amdgcn.workitem.id.x()
  {body}
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %x
  store i32 %r, ptr addrspace(1) %at
  ret void
}}
"""


def results(code, *arguments, lanes=1, name="k"):
    out = np.zeros(lanes, np.uint32)
    wavesmith.run(code, name, [out, *arguments], (lanes,), (lanes,))
    return out.tolist()


def compiled(ir, mcpu="gfx942", **options):
    return wavesmith.compile(ir, mcpu, verify=True, **options)


def relocatable(ir, mcpu="gfx942", mattr=""):
    return write_elf(to_object(compile_module(ir, "test.ll", Options(get_target(mcpu, mattr)))))


def refused(ir, message, mcpu="gfx942", **options):
    """Returns the line of the error."""
    with pytest.raises(wavesmith.Error) as caught:
        compiled(ir, mcpu, **options)
    assert message in caught.value.message
    return caught.value.line
