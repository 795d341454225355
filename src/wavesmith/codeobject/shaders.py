"""The shaders of an object for PAL or Mesa, as its metadata or its `.AMDGPU.config` has them."""

import struct
from dataclasses import dataclass, field

from wavesmith.codeobject import config, pal
from wavesmith.codeobject.descriptor import DESCRIPTOR_SIZE, decode_descriptor, vgpr_block
from wavesmith.codeobject.elf import ObjectFile, Symbol, SymbolType
from wavesmith.codeobject.identity import PAL, file_system, target_from_flags
from wavesmith.codeobject.metadata import PAL_REGISTERS, Document, read_metadata
from wavesmith.codeobject.stages import INPUTS_ENABLED, INPUTS_PLACED, STAGES
from wavesmith.errors import Error
from wavesmith.target.descriptor_fields import RSRC1
from wavesmith.target.processors import Target

_USUAL_MODES = 0xF0 << 12 | 1 << 21  # denormals are kept, and clamping gives 0 for a NaN
_MODE_BITS = 0xAFF << 12


@dataclass(frozen=True)
class Shader:
    """What one shader needs of the hardware."""

    name: str
    stage: str
    """`ps`, `vs`, `gs`, `hs`, `es`, `ls` or `cs`."""
    vgprs: int
    scratch_bytes: int
    """Per lane."""
    inputs_placed: int
    """Of a pixel shader: a bit for each of the hardware's inputs that has registers."""
    inputs_enabled: int
    target: Target = field(repr=False)
    """With its wave size, if the object says."""
    entry: int = field(repr=False)
    size: int = field(repr=False)
    descriptor: dict[str, int] = field(repr=False)
    """Its float modes, as a kernel's descriptor would have them."""


def read_shaders(file: ObjectFile) -> dict[str, Shader]:
    functions = [each for each in file.symbols if each.type == SymbolType.FUNCTION and each.section]
    if file_system(file) == PAL:
        found = _from_metadata(file, read_metadata(file), {each.name: each for each in functions})
    else:
        found = _from_config(file)
    return {shader.name: shader for shader in found}


def _from_metadata(
    file: ObjectFile, document: Document, symbols: dict[str, Symbol]
) -> list[Shader]:
    """The oldest form names no symbol, so it describes only an object with one function."""
    pipeline = pal.pipeline_of(document)
    registers = document.get(PAL_REGISTERS) or pipeline[".registers"]
    found = []
    for number, (name, stage) in enumerate(STAGES.items()):
        entry = pal.child(pal.child(pipeline, ".hardware_stages"), f".{name}")
        if pal.FIRST_VGPR_COUNT + number in registers and len(symbols) == 1:
            entry[".entry_point_symbol"] = next(iter(symbols))
            entry[".vgpr_count"] = registers[pal.FIRST_VGPR_COUNT + number]
            entry[".scratch_memory_size"] = registers.get(pal.FIRST_SCRATCH_SIZE + number, 0)
        symbol = symbols.get(str(entry.get(".entry_point_symbol", entry.get(".entry_point"))))
        if symbol is None:
            continue
        values = dict(registers)
        if stage.resources not in values:
            values |= _from_fields(pipeline, entry, stage.resources)
            is_wide = entry.get(".wavefront_size") == 64
        else:
            is_wide = bool(stage.wave32[0]) and not values.get(stage.wave32[0], 0) & stage.wave32[1]
        target = target_from_flags(file.flags, ["+wavefrontsize64"] * is_wide)
        counts = [pal.number_at(entry, key) for key in (".vgpr_count", ".scratch_memory_size")]
        found.append(_shader(symbol, name, target, values, *counts))
    return found


def _from_fields(pipeline: Document, entry: Document, first: int) -> dict[int, int]:
    graphics = pal.child(pipeline, ".graphics_registers")
    modes = pal.number_at(entry, ".float_mode") << 12 | 1 << 21
    values = {first: modes if ".float_mode" in entry else _USUAL_MODES}
    values[first] |= pal.number_at(entry, ".ieee_mode") << 23
    for number, key in ((INPUTS_ENABLED, "ena"), (INPUTS_PLACED, "addr")):
        fields = pal.child(graphics, f".spi_ps_input_{key}")
        bits = [pal.number_at(fields, f".{name}_ena") for name in pal.PIXEL_INPUT_NAMES]
        values[number] = sum(bit << position for position, bit in enumerate(bits))
    return values


def _from_config(file: ObjectFile) -> list[Shader]:
    """Each function's registers end with its count of spilled VGPRs."""
    kinds = (SymbolType.FUNCTION, SymbolType.HSA_KERNEL)
    symbols = [each for each in file.symbols if each.type in kinds and each.section]
    symbols.sort(key=lambda symbol: symbol.address, reverse=True)
    data = b"".join(each.data for each in file.sections if each.name == config.CONFIG)
    target, found, values = target_from_flags(file.flags, []), [], {}
    for address, value in struct.iter_unpack("<II", data[: len(data) & ~7]):
        values[address // 4] = value
        if address // 4 != config.SPILLED_VGPRS or not symbols:
            continue
        symbol = symbols.pop()
        for name, stage in STAGES.items():
            is_called = name == "cs" and not values.get(stage.resources)
            if stage.resources in values and symbol.type == SymbolType.FUNCTION and not is_called:
                values[stage.resources] |= 0 if name == "cs" else _USUAL_MODES
                units = values.get(config.COMPUTE_SCRATCH, values.get(config.GRAPHICS_SCRATCH, 0))
                scratch = (units >> config.SCRATCH_SHIFT) * target.scratch_granule
                block = vgpr_block(target, target.wave_size == 32)
                vgprs = ((values[stage.resources] & 63) + 1) * block
                found.append(
                    _shader(symbol, name, target, values, vgprs, scratch // target.wave_size)
                )
        values = {}
    return found


def _shader(
    symbol: Symbol, stage: str, target: Target, registers: dict[int, int], vgprs: int, scratch: int
) -> Shader:
    if vgprs > target.wave_vgprs or scratch > target.max_scratch_bytes:
        raise Error(f"'{symbol.name}' asks for more VGPRs or stack than {target.name} has")
    modes = pal.number_at(registers, STAGES[stage].resources) & _MODE_BITS
    descriptor = decode_descriptor((modes << RSRC1).to_bytes(DESCRIPTOR_SIZE, "little"), target)
    inputs = [
        pal.number_at(registers, n) * (stage == "ps") for n in (INPUTS_PLACED, INPUTS_ENABLED)
    ]
    place = symbol.address, symbol.size
    return Shader(
        symbol.name, stage, vgprs, scratch, inputs[0], inputs[1], target, *place, descriptor
    )
