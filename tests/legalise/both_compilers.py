"""Runs a piece of IR as we compile it, as llc does, or on the interpreter."""

import subprocess

import numpy as np
import pytest

import wavesmith
from wavesmith.checking.lint.findings import lint
from wavesmith.codeobject.elf_reader import read_elf
from wavesmith.ir.reader import read_module
from wavesmith.sim.grid import Grid
from wavesmith.sim.interpreter.executor import execute
from wavesmith.sim.interpreter.launch import Launch
from wavesmith.target.processors import get_target

LANES = 32


def kernel(body, rest=""):
    """%in and %out point at the lane's rows, which have 32 dwords each."""
    return f"""define amdgpu_kernel void @k(ptr addrspace(1) %ins, ptr addrspace(1) %outs) {{
    entry:
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      %in = getelementptr [32 x i32], ptr addrspace(1) %ins, i32 %id
      %out = getelementptr [32 x i32], ptr addrspace(1) %outs, i32 %id
      {body}
      ret void
    }}
    {rest}"""


def ours(text, mcpu, **options):
    code = wavesmith.compile(text, mcpu, verify=True, **options)
    assert not lint(read_elf(code.elf), code.target).findings
    return code


def llvms(text, mcpu):
    command = ["llc-22", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={mcpu}", "-filetype=obj", "-o", "-"]
    done = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    return wavesmith.link([done.stdout])


COMPILERS = [ours, pytest.param(llvms, marks=pytest.mark.llvm)]
INTERPRETER = None


def run(compiler, text, mcpu, rows=None):
    """The rows of %out, as dwords."""
    given, made = np.zeros((2, LANES, 32), np.uint32)
    if rows is not None:
        rows = np.ascontiguousarray(rows).view(np.uint32)
        given[:, : rows.shape[1]] = rows
    if compiler is not INTERPRETER:
        wavesmith.run(compiler(text, mcpu), "k", [given, made], (LANES,), (LANES,))
        return made
    module, target, grid = read_module(text), get_target(mcpu), Grid((LANES,), (LANES,), None)
    launch = Launch(
        module, module.functions["k"], [given, made], grid, target.wave_size, target=target
    )
    execute(launch)
    span = launch.buffers[1].region.span
    assert not launch.memory.doubt[span].any()
    return launch.memory.data[span].view(np.uint32).reshape(made.shape)
