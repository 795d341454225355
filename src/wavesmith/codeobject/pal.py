"""PAL's metadata. What the compiler knows is added to what the front end has put in the module.

It has three forms. The oldest is a list of registers and their values. Version 2 is a document
that still holds registers, and version 3 names each field instead.
"""

from wavesmith.codeobject.elf import align_up
from wavesmith.codeobject.metadata import Document
from wavesmith.codeobject.stages import INPUTS_ENABLED, INPUTS_PLACED, STAGES, Program
from wavesmith.errors import Error
from wavesmith.target.processors import Target
from wavesmith.typed import Any, Final

PIPELINES: Final = "amdpal.pipelines"
# The oldest form has these as if they were registers, one for each stage.
FIRST_VGPR_COUNT: Final = 0x10000021
FIRST_SGPR_COUNT: Final = 0x10000028
FIRST_SCRATCH_SIZE: Final = 0x10000044
PIXEL_INPUT_NAMES: Final = [
    *[f"persp_{place}" for place in ("sample", "center", "centroid", "pull_model")],
    *[f"linear_{place}" for place in ("sample", "center", "centroid")],
    "line_stipple_tex",
    *[f"pos_{axis}_float" for axis in "xyzw"],
    *["front_face", "ancillary", "sample_coverage", "pos_fixed_pt"],
]
_MODES: Final = {
    ".ieee_mode": "ieee_mode",
    ".wgp_mode": "workgroup_processor_mode",
    ".mem_ordered": "memory_ordered",
    ".forward_progress": "forward_progress",
}
_NAMES: Final = {
    0x2E00: "COMPUTE_DISPATCH_INITIATOR",
    INPUTS_ENABLED: "SPI_PS_INPUT_ENA",
    INPUTS_PLACED: "SPI_PS_INPUT_ADDR",
    0xA1B6: "SPI_PS_IN_CONTROL",
    0xA2D5: "VGT_SHADER_STAGES_EN",
} | {
    stage.resources + n: f"COMPUTE_PGM_RSRC{n + 1}"
    if name == "cs"
    else f"SPI_SHADER_PGM_RSRC{n + 1}_{name.upper()}"
    for name, stage in STAGES.items()
    for n in range(2)
}


def add_to_list(registers: dict[int, int], program: Program, target: Target) -> None:
    """The oldest form."""
    _set_registers(registers, program, target)
    if not program.launch.is_called:
        number = list(STAGES).index(program.launch.stage)
        firsts = (FIRST_VGPR_COUNT, FIRST_SGPR_COUNT, FIRST_SCRATCH_SIZE)
        for first, count in zip(firsts, _counts(program, target).values(), strict=True):
            registers[first + number] = registers.get(first + number, 0) | count


def add_to_document(document: Document, program: Program, target: Target) -> None:
    version, launch, used = document.get("amdpal.version", []), program.launch, program.used
    if not isinstance(version, list) or not all(isinstance(number, int) for number in version):
        raise Error("amdpal.version must be a list of numbers")
    pipeline = pipeline_of(document)
    if launch.is_called:
        entry = child(child(pipeline, ".shader_functions"), program.name)
        entry.update(_counts(program, target))
        del entry[".scratch_memory_size"]
        entry[".stack_frame_size_in_bytes"] = entry[".backend_stack_size"] = used.frame_bytes
        entry[".lds_size"] = used.lds_bytes
    else:
        entry = child(child(pipeline, ".hardware_stages"), f".{launch.stage}")
        entry.update(_counts(program, target))
        entry[".entry_point_symbol"] = program.name
        if version < [3, 6]:
            entry[".entry_point"] = f"_amdgpu_{launch.stage}_main"
    if version < [3]:
        _set_registers(child(pipeline, ".registers"), program, target)
    else:
        _set_fields(pipeline, program, target)


def pipeline_of(document: Document) -> dict[Any, Any]:
    pipelines = document.setdefault(PIPELINES, [])
    if not isinstance(pipelines, list) or not all(isinstance(each, dict) for each in pipelines):
        raise Error(f"{PIPELINES} must be a list of maps")
    pipelines += [] if pipelines else [{}]
    pipeline: dict[Any, Any] = pipelines[0]
    child(pipeline, ".registers")
    return pipeline


def child(parent: dict[Any, Any], key: str) -> dict[Any, Any]:
    found = parent.setdefault(key, {})
    if not isinstance(found, dict):
        raise Error(f"`{key}` in PAL's metadata must be a map")
    return found


def number_at(entries: dict[Any, Any], key: object) -> int:
    found = entries.get(key, 0)
    if not isinstance(found, int) or found < 0:
        raise Error(f"`{key}` in PAL's metadata must be a number")
    return found


def _counts(program: Program, target: Target) -> dict[str, int]:
    return {
        ".vgpr_count": program.settings["next_free_vgpr"],
        ".sgpr_count": max(program.used.total_sgprs(target), 1),
        ".scratch_memory_size": align_up(program.used.scratch_bytes, 16),
    }


def _set_registers(registers: dict[int, int], program: Program, target: Target) -> None:
    stage = program.stage
    values = {stage.resources: program.first, stage.resources + 1: program.second}
    is_shader = not program.launch.is_called and not program.launch.is_kernel
    if target.wave_size == 32 and stage.wave32[0] and is_shader:
        values[stage.wave32[0]] = stage.wave32[1]
    for number, value in (values | program.input_registers()).items():
        registers[number] = number_at(registers, number) | value


def _set_fields(pipeline: dict[Any, Any], program: Program, target: Target) -> None:
    launch, settings = program.launch, program.settings
    entry = child(child(pipeline, ".hardware_stages"), f".{launch.stage}")
    for key, name in _MODES.items():
        if name in settings or name != "ieee_mode":
            entry[key] = bool(settings.get(name))
    entry[".lds_size"] = max(number_at(entry, ".lds_size"), program.lds_blocks * target.lds_granule)
    if launch.stage == "cs":
        entry[".trap_present"], entry[".excp_en"] = False, 0
    if not launch.is_called:
        entry[".debug_mode"], entry[".scratch_en"] = False, bool(program.second & 1)
    for number, inputs in program.input_registers().items():
        graphics = child(pipeline, ".graphics_registers")
        graphics[".ps_extra_lds_size"] = program.extra_lds * program.extra_lds_unit
        fields = child(graphics, "." + _NAMES[number].lower())
        for bit, name in enumerate(PIXEL_INPUT_NAMES):
            fields[f".{name}_ena"] = bool(inputs >> bit & 1)


def with_register_names(document: Document) -> Document:
    """As assembly shows it."""
    first, *others = document.get(PIPELINES) or [None]
    if not isinstance(first, dict) or not isinstance(first.get(".registers"), dict):
        return document
    registers = {
        f"{number:#x} ({_NAMES[number]})" if number in _NAMES else number: value
        for number, value in first[".registers"].items()
    }
    return document | {PIPELINES: [first | {".registers": registers}, *others]}


def drop_register_names(document: Document) -> None:
    pipeline = pipeline_of(document)
    try:
        pipeline[".registers"] = {
            int(key.partition(" ")[0], 0) if isinstance(key, str) else key: value
            for key, value in pipeline[".registers"].items()
        }
    except ValueError:
        raise Error("a key of `.registers` must start with a register's number") from None
