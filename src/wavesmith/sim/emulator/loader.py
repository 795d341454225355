"""What the emulator takes from a code object: its memory image, and one kernel's description."""

from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from wavesmith.codeobject.code import MAX_IMAGE_BYTES, CodeObject, Kernel
from wavesmith.codeobject.descriptor import SGPR_BLOCK, total_sgprs
from wavesmith.codeobject.dwarf.source_map import describe_frames
from wavesmith.codeobject.elf import SegmentFlag, align_up
from wavesmith.codeobject.occupancy import MAX_KERNARG_BYTES
from wavesmith.errors import Error
from wavesmith.mc.decoder import decode
from wavesmith.mc.printer import format_instruction
from wavesmith.sim.emulator import mode
from wavesmith.sim.emulator.memory import CODE_BASE
from wavesmith.target.features import Feature

_MOST_ITEMS = 1024
_PRELOAD_PROLOGUE = 256  # bytes of code that load the arguments where the firmware does not
_MODE_FIELDS = {
    "float_round_mode_32": 1 << mode.ROUNDING_SHIFT,
    "float_round_mode_16_64": 4 << mode.ROUNDING_SHIFT,
    "float_denorm_mode_32": 1 << mode.DENORMAL_SHIFT,
    "float_denorm_mode_16_64": 4 << mode.DENORMAL_SHIFT,
    "dx10_clamp": mode.DX10_CLAMP,
    "ieee_mode": mode.IEEE,
    "fp16_overflow": mode.FINITE_HALVES,
}


class Parameter(NamedTuple):
    kind: str  # the metadata's `.value_kind`
    offset: int
    size: int
    name: str = ""
    alignment: int = 0  # of what a `local` pointer points to


@lru_cache(maxsize=4)
def image_at(code: CodeObject, base: int) -> bytes:
    return bytes(code.image(base))


def read_only_bytes(code: CodeObject) -> int:
    """How many of the image's first bytes no kernel may write."""
    starts = [each.address for each in code.segments if each.flags & SegmentFlag.WRITE]
    return min(starts, default=MAX_IMAGE_BYTES)


class LoadedKernel:
    """Registers and sizes come from the descriptor, as on hardware; arguments from the metadata."""

    def __init__(
        self, code: CodeObject, name: str, base: int = CODE_BASE, described: Kernel | None = None
    ) -> None:
        """`described` is for a shader, which has no descriptor."""
        if described is None and name not in code.kernels:
            known = ", ".join(code.kernels) or "none"
            raise Error(f"there is no kernel '{name}'; the code object has: {known}", code.name)
        kernel = described or code.kernels[name]
        self.code = code
        self.name = name
        self.target = kernel.target
        self.descriptor_address = kernel.descriptor_address

        self.base = base
        self.image = image_at(code, base)
        self.code_spans = [
            range(base + each.address, base + each.address + each.size)
            for each in code.segments
            if each.flags & SegmentFlag.EXECUTE
        ]

        self.fields = fields = defaultdict(int, kernel.descriptor)  # 0 for what the processor lacks
        preloads = fields["user_sgpr_kernarg_preload_length"]
        skipped = _PRELOAD_PROLOGUE if preloads and self.target.has(Feature.PRELOAD_FALLBACK) else 0
        self.start = base + kernel.entry + skipped  # where its waves do
        self.end = 0  # of a shader, which may run on from there
        self.mode = sum(fields[field] * unit for field, unit in _MODE_FIELDS.items())
        self.lds_bytes = fields["group_segment_fixed_size"]
        self.scratch_bytes = fields["private_segment_fixed_size"]
        self.dynamic_stack = bool(fields["uses_dynamic_stack"])
        allocated = align_up(total_sgprs(fields, self.target), SGPR_BLOCK)
        self.sgprs = allocated if self.target.has(Feature.ALLOCATED_SGPRS) else None  # else all
        first_agpr, registers = fields["accum_offset"], fields["next_free_vgpr"]
        self.vgprs = min(first_agpr or self.target.addressable_vgprs, registers)
        if first_agpr > registers:
            raise Error(f"the AGPRs of kernel '{name}' start beyond its registers", code.name)
        self.agprs = min(registers - first_agpr, self.target.addressable_agprs)

        metadata = kernel.metadata
        self.has_metadata = bool(metadata)
        self.kernarg_bytes = metadata.get(".kernarg_segment_size", fields["kernarg_size"])
        self.most_items = min(metadata.get(".max_flat_workgroup_size", _MOST_ITEMS), _MOST_ITEMS)
        self.required_size: list[int] = metadata.get(".reqd_workgroup_size", [])
        self.cluster: list[int] = metadata.get(".cluster_dims", [])  # in work-groups
        self.uniform_groups = bool(metadata.get(".uniform_work_group_size"))
        names = iter([] if described else code.parameter_names(name))
        self.parameters = [
            Parameter(
                each[".value_kind"],
                each[".offset"],
                each[".size"],
                "" if each[".value_kind"].startswith("hidden_") else next(names),
                each.get(".pointee_align", 0),
            )
            for each in metadata.get(".args", [])
        ]
        self.explicit_parameters = [p for p in self.parameters if not p.kind.startswith("hidden_")]
        fits = all(
            0 <= each.offset <= each.offset + each.size <= self.kernarg_bytes
            for each in self.parameters
        )
        if not fits or not 0 <= self.kernarg_bytes <= MAX_KERNARG_BYTES:
            raise Error(
                f"the arguments of kernel '{name}' do not fit its kernarg segment", code.name
            )

    def error(self, message: str) -> Error:
        return Error(f"kernel '{self.name}' {message}")

    def text(self, address: int) -> str:
        offset = address - self.base
        inst = decode(self.image, offset, self.target)
        if inst is None:
            return f".long {int.from_bytes(self.image[offset : offset + 4], 'little'):#010x}"
        return format_instruction(inst, self.target)

    def describe(self, address: int) -> str:
        """The instruction, and its address as a disassembly shows it, and its source if known."""
        source = describe_frames(self.code.source(address - self.base))
        return f"'{self.text(address)}' at {address - self.base:#x}" + (source and f" ({source})")
