"""Compile with us or with llc, link, and run one work-group on the emulator."""

import subprocess

import numpy as np

from wavesmith.codeobject.code import load
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.codeobject.emit import to_assembly, to_object
from wavesmith.codeobject.linker import link
from wavesmith.driver import compile_module
from wavesmith.options import Options
from wavesmith.sim.launch import run
from wavesmith.target.processors import get_target

TRIPLE = 'target triple = "amdgcn-amd-amdhsa"\n'
LANES = 64


def unit_of(text, mcpu, mattr="", **options):
    return compile_module(text, "test.ll", Options(get_target(mcpu, mattr), verify=True, **options))


def assembly(text, mcpu, **options):
    return to_assembly(unit_of(text, mcpu, **options))


def ours(text, mcpu, mattr="", **options):
    return to_object(unit_of(text, mcpu, mattr, **options))


def theirs(text, mcpu, *flags):
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={mcpu}", "-filetype=obj", *flags]
    done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr.decode()
    return read_elf(done.stdout)


def linked(*objects):
    return load(link(list(objects)))


def run_lanes(code, *args, local_size=(LANES,), global_size=None):
    """Kernel `k` writes one dword for each work-item to its first argument."""
    size = global_size or local_size
    out = np.full(np.prod(size), 0xA5A5A5A5, np.uint32)
    run(code, "k", [out, *args], global_size=size, local_size=local_size)
    return out.tolist()


def kernel(body, parameters="", attributes=""):
    """`body` makes %r from the work-item's id, %x."""
    return f"""
define amdgpu_kernel void @k(ptr addrspace(1) %out{parameters}) {attributes} {{
entry:
  %x = call i32 @llvm.amdgcn.workitem.id.x()
  {body}
  %at = getelementptr i32, ptr addrspace(1) %out, i32 %x
  store i32 %r, ptr addrspace(1) %at
  ret void
}}
"""
