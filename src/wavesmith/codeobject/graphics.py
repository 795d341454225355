"""What a unit has for a driver other than HSA, besides its code."""

from wavesmith.codeobject import pal
from wavesmith.codeobject.config import emit_config
from wavesmith.codeobject.elf import SymbolType
from wavesmith.codeobject.identity import BARE, MESA, PAL, full_id
from wavesmith.codeobject.kernel_code import INPUTS, resource_fields, usual_fields
from wavesmith.codeobject.metadata import unpack
from wavesmith.codeobject.output import Output
from wavesmith.codeobject.stages import Program
from wavesmith.codeobject.unit import Function, Unit
from wavesmith.errors import Error
from wavesmith.target.processors import Target
from wavesmith.typed import Final, final

_HIDDEN_BYTES: Final = 16


@final
class Graphics:
    def __init__(self, unit: Unit, output: Output) -> None:
        self.unit = unit
        self.output = output
        self.programs: dict[str, Program] = {}

    def describe(self, function: Function, settings: dict[str, int]) -> None:
        """Before its code. This may leave another section in hand."""
        name, launch = function.linkage.name, function.launch
        if launch is not None:
            used, target = function.resources, self.unit.target
            self.programs[name] = Program(name, launch, used, settings, target)
        if self.unit.system != PAL:
            emit_config(self.programs.get(name), self.output)

    def begin(self, name: str) -> None:
        """After a function's label."""
        program = self.programs.get(name)
        if program is not None and program.launch.is_kernel and self.unit.system == MESA:
            self.output.declare(name, SymbolType.HSA_KERNEL, 0, 0)
            self.output.kernel_code(_header_fields(program, self.unit.target))

    def finish(self) -> None:
        unit = self.unit
        if unit.system != BARE:
            self.output.isa_name(full_id(unit.target, unit.system))
        if unit.system == PAL and unit.pal_registers is not None and not unit.pal_document:
            registers = unit.pal_registers.copy()
            for program in self.programs.values():
                pal.add_to_list(registers, program, unit.target)
            self.output.pal_registers(dict(sorted(registers.items())))
        elif unit.system == PAL:
            document = unpack(unit.pal_document) if unit.pal_document else {}
            if not isinstance(document, dict):
                raise Error("amdgpu.pal.metadata.msgpack must hold a map")
            pal.pipeline_of(document)
            for program in self.programs.values():
                pal.add_to_document(document, program, unit.target)
            self.output.pal_metadata(document)


def _header_fields(program: Program, target: Target) -> dict[str, int]:
    launch, used, settings = program.launch, program.used, program.settings
    end = max([argument.offset + argument.size for argument in launch.arguments], default=0)
    fields = usual_fields(target) | resource_fields(program.first | program.second << 32)
    fields |= {f"enable_sgpr_{name}": settings.get(f"user_sgpr_{name}", 0) for name in INPUTS}
    return fields | {
        "private_element_size": 1,
        "is_ptr64": 1,
        "is_dynamic_callstack": int(used.dynamic_stack),
        "is_xnack_enabled": int(target.may_replay),
        "workitem_private_segment_byte_size": used.scratch_bytes,
        "workgroup_group_segment_byte_size": used.lds_bytes,
        "kernarg_segment_byte_size": (end + 3 & ~3) + _HIDDEN_BYTES * launch.uses_hidden_arguments,
        "wavefront_sgpr_count": used.total_sgprs(target),
        "workitem_vgpr_count": settings["next_free_vgpr"],
        "kernarg_segment_alignment": max(launch.argument_alignment, 16).bit_length() - 1,
    }
