"""Settle what a shader's convention implies, before optimising changes which arguments it uses."""

from wavesmith.abi.arguments import system_of
from wavesmith.abi.budget import LDS_SIZE, numbers_of
from wavesmith.abi.convention import GRAPHICS
from wavesmith.abi.shaders import (
    COMPUTE,
    INPUTS_ENABLED,
    INPUTS_PLACED,
    PIXEL,
    PIXEL_INPUTS,
    would_hang,
)
from wavesmith.codeobject.identity import HSA, MESA, PAL
from wavesmith.ir.types import LOCAL
from wavesmith.ir.values import Function, Module
from wavesmith.options import Options
from wavesmith.passes.legalise.parts import fields


def settle_shaders(module: Module, options: Options) -> None:
    system = system_of(module, options)
    for function in module.definitions() if system != HSA else []:
        if function.convention == GRAPHICS:
            function.attributes.words.setdefault(LDS_SIZE, "0")
    for function in [each for each in module.definitions() if each.is_shader]:
        if system == HSA:
            problem = f"'{function.name}' is an {function.convention} shader, which HSA cannot run"
            raise function.error(f"{problem}; use the triple amdgcn-amd-amdpal or -mesa3d")
        if system == MESA and (shared := _external_lds(module)):
            raise function.error(
                f"unsupported: external LDS, as '{shared}', which Mesa would place"
            )
        if function.variadic or any(each.pointee is not None for each in function.parameters):
            raise function.error("unsupported: a shader with arguments in memory")
        words = function.attributes.words
        words.setdefault("amdgpu-ieee", "false")
        if function.convention != COMPUTE:
            words.setdefault("amdgpu-flat-work-group-size", f"1,{options.target.wave_size}")
        if function.convention == PIXEL:
            _choose_pixel_inputs(function, system)


def _external_lds(module: Module) -> str:
    variables = [each for each in module.globals.values() if each.space == LOCAL]
    return next((each.name for each in variables if each.initial is None), "")


def _choose_pixel_inputs(function: Function, system: str) -> None:
    """The driver may say which have registers, used or not, and then sees to enabling one."""
    function.sweep()
    used = [
        argument.uses > 0
        for argument, attributes in zip(function.arguments, function.parameters, strict=True)
        if "inreg" not in attributes.words
        for _ in fields(argument.type)
    ]
    enabled = sum([1 << number for number, is_used in enumerate(used[:PIXEL_INPUTS]) if is_used])
    placed = enabled | sum(numbers_of(function, "InitialPSInputAddr")[:1])
    words = function.attributes.words
    words[INPUTS_PLACED] = str(placed)  # which leaves out the pair that may have to be added
    if would_hang(placed):
        enabled |= 1
    elif system == PAL and would_hang(enabled):
        enabled |= placed & -placed
    words[INPUTS_ENABLED] = str(enabled)
