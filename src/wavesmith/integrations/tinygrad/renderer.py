"""tinygrad's AMD LLVM renderer, with Wavesmith as its compiler.

tinygrad compiles in spawned workers, and sends them the renderer by the name of its class. So the
choice has to be a class that they can import; a patch in this process would not reach them.
"""

from typing import Any
from unittest.mock import patch

from tinygrad import Device
from tinygrad.device import CompileError, Compiler
from tinygrad.renderer.llvmir import AMDLLVMRenderer

from wavesmith import api
from wavesmith.cache import compiler_identity
from wavesmith.codeobject.code import CodeObject, load
from wavesmith.errors import Error
from wavesmith.target.description import describe

# tinygrad knows the matrix instructions of these, and takes any other processor for RDNA3.
_MATRIX_PROCESSORS = ("gfx942", "gfx950", "gfx11", "gfx120")


def enable(device: str = "AMD") -> None:
    """Make Wavesmith the first choice of compiler for this device, and `WAVESMITH` its name."""
    renderers = Device[device].renderers
    renderers[:] = [WavesmithRenderer, *(r for r in renderers if r is not WavesmithRenderer)]


class WavesmithRenderer(AMDLLVMRenderer):
    def __init__(self, target: Any) -> None:
        # The base class would load libLLVM to make its own compiler.
        with patch("tinygrad.runtime.support.compiler_llvm.AMDLLVMCompiler", WavesmithCompiler):
            super().__init__(target)
        if not target.arch.startswith(_MATRIX_PROCESSORS):
            self.tensor_cores: list[Any] = []


class WavesmithCompiler(Compiler):
    def __init__(self, arch: str) -> None:
        self.arch = arch
        super().__init__(f"compile_wavesmith_{arch}_{compiler_identity()[:16]}")

    def compile(self, src: str) -> bytes:
        try:
            code = api.compile(src, self.arch, mattr=_modes(self.arch), file="<tinygrad>")
            _check_loadable(code)
        except Error as error:
            raise CompileError(str(error)) from error
        return code.elf

    def disassemble(self, lib: bytes) -> None:
        print(load(lib).assembly)


def _modes(arch: str) -> str:
    return "+cumode" if describe(arch).limits["wave_size"] == 32 else ""


def _check_loadable(code: CodeObject) -> None:
    """tinygrad's loader takes the descriptor from the start of `.rodata`, and copies only sections
    that have content. It would run anything else wrongly, and not know."""
    sections = {section.name: section for section in code.file.sections}
    descriptors = [kernel.descriptor_address for kernel in code.kernels.values()]
    if len(descriptors) != 1 or descriptors[0] != sections[".rodata"].address:
        raise Error("tinygrad can load only a module with one kernel and no constant data")
    if any(section.relocations or section.zeros for section in sections.values()):
        raise Error(
            "tinygrad cannot load a module with zero-filled globals or pointers in its data"
        )
