"""What a kernel or a shader does first: choose its lanes, and find its stack.

The modifiers of a START say how, where a driver's convention leaves that open. vcc is still free.
"""

from wavesmith.abi.convention import (
    STACK_ALIGNMENT,
    STACK_POINTER,
    stack_scale,
    uses_scratch_buffer,
)
from wavesmith.abi.kernel_start import DISPLACEMENT, SCRATCH_BUFFER, WAVE_OFFSET, KernelStart
from wavesmith.abi.needs import FLAT_SCRATCH as FLAT_SCRATCH_INPUT
from wavesmith.ir.types import align_up
from wavesmith.machine.code import (
    START,
    MachineFunction,
    Operand,
    Operation,
    immediate,
    literal,
    physical,
)
from wavesmith.passes.finish.build import make
from wavesmith.passes.finish.expand.spills import constant
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.processors import Target
from wavesmith.target.registers import EXEC, FLAT_SCRATCH, OFF, VCC, ZERO
from wavesmith.typed import Final

_FLAT_SCRATCH_LOW: Final = 20 | 31 << 11  # all 32 bits of that hardware register; the high is next
_COUNT_WIDTH: Final = 7 << 16
_WIDE_STRIDE_BIT: Final = 21  # of the buffer's last dword: it interleaves 64 lanes, not 32


def entry_prologue(function: MachineFunction, moves_stack: bool) -> list[Operation]:
    target, resource = function.target, function.scratch_resource
    starts = [each for each in function.blocks[0].operations if each.kind == START]
    settings = starts[0].modifiers if starts else {}
    has_scratch = function.frame_bytes > 0 or moves_stack
    operations = _choose_lanes(target, settings)
    places = {WAVE_OFFSET: settings.get("wave_offset", 0)}
    if not function.is_graphics:
        start = KernelStart(target, function.inputs, function.preloaded_dwords)
        places = start.places
        for name in start.displaced:
            if name != WAVE_OFFSET or has_scratch:
                place, size = places[name], start.sizes.get(name, 1)
                operands = [physical(place, size), physical(place - DISPLACEMENT, size)]
                operations.append(make(target, f"s_mov_b{32 * size}", operands))
    if uses_scratch_buffer(target) and has_scratch:
        # The buffer is the whole queue's, and the hardware says where this wave's part starts.
        if "table" in settings:
            operations += _load_scratch_buffer(target, resource, settings)
        elif SCRATCH_BUFFER not in places:
            operations += _make_scratch_buffer(target, resource, settings)
        if FLAT_SCRATCH_INPUT in places:
            operations += _set_flat_scratch(target, places[FLAT_SCRATCH_INPUT], places[WAVE_OFFSET])
        operations += _add_wide(target, resource, resource, places[WAVE_OFFSET])
    if moves_stack:
        function.frame_bytes = align_up(function.frame_bytes, STACK_ALIGNMENT)
        top = constant(function.frame_bytes * stack_scale(target))
        operations.append(make(target, "s_mov_b32", [physical(STACK_POINTER), top]))
    return operations


def _dword(bits: int) -> Operand:
    return constant(-1 if bits == 0xFFFFFFFF else bits)


def _choose_lanes(target: Target, settings: dict[str, int]) -> list[Operation]:
    """A mask, or so many lanes as a field of an argument says; then their helpers."""
    width, size = target.wave_size, target.lane_mask_dwords
    steps: list[tuple[str, list[Operand]]] = []
    if "exec_low" in settings:
        halves = [settings["exec_low"], settings.get("exec_high", 0)][:size]
        steps = [("s_mov_b32", [physical(EXEC + n), _dword(bits)]) for n, bits in enumerate(halves)]
        if halves == [0xFFFFFFFF] * 2:
            steps = [("s_mov_b64", [physical(EXEC, 2), constant(-1)])]
    elif "lane_count" in settings:
        field = literal(_COUNT_WIDTH | settings.get("lane_count_shift", 0))
        steps = [
            ("s_bfe_u32", [physical(VCC), physical(settings["lane_count"]), field]),
            (f"s_bfm_b{width}", [physical(EXEC, size), physical(VCC), constant(0)]),
            ("s_cmp_eq_u32", [physical(VCC), constant(width)]),
            (f"s_cselect_b{width}", [physical(EXEC, size), constant(-1), physical(EXEC, size)]),
        ]
    if "live" in settings:
        steps.append((f"s_mov_b{width}", [physical(settings["live"], size), physical(EXEC, size)]))
        steps.append((f"s_wqm_b{width}", [physical(EXEC, size), physical(EXEC, size)]))
    operations = [make(target, name, operands) for name, operands in steps]
    for operation in operations:
        if operation.results and operation.results[0].place >= EXEC:
            operation.flags |= Flag.WRITES_EXEC
    return operations


def _load(target: Target, result: Operand, address: int, offset: int) -> Operation:
    operands = [result, physical(address, 2), immediate(OFF)]
    load = make(target, f"s_load_dwordx{result.size}", operands)
    load.modifiers = {"offset": offset // (1 if target.has(Feature.SCALAR_BYTE_OFFSETS) else 4)}
    return load


def _load_scratch_buffer(
    target: Target, resource: int, settings: dict[str, int]
) -> list[Operation]:
    """From PAL's table, where it is set up for 64 lanes."""
    high = make(target, "s_getpc_b64", [physical(VCC, 2)])
    if "table_high" in settings:
        high = make(target, "s_mov_b32", [physical(VCC + 1), _dword(settings["table_high"])])
    low = make(target, "s_mov_b32", [physical(VCC), physical(settings["table"])])
    load = _load(target, physical(resource, 4), VCC, settings.get("table_offset", 0))
    if target.wave_size == 64:
        return [high, low, load]
    last = physical(resource + 3)
    narrow = make(target, "s_bitset0_b32", [last, constant(_WIDE_STRIDE_BIT)])
    narrow.sources.append(physical(last.place))
    return [high, low, load, narrow]


def _make_scratch_buffer(
    target: Target, resource: int, settings: dict[str, int]
) -> list[Operation]:
    """Mesa gives a shader the address, or a pointer to it. Otherwise the driver writes it into the
    code. The rest says that the buffer has no end, and that it interleaves the lanes' dwords."""
    layout = (0xE00000 if target.wave_size == 64 else 0xC00000) | target.scratch_format
    words = [literal(0), literal(0), constant(-1), literal(layout)]
    moves = [make(target, "s_mov_b32", [physical(resource + n), words[n]]) for n in range(4)]
    for index in range(2):
        moves[index].symbol = f"SCRATCH_RSRC_DWORD{index}@abs32@lo"
    if "pointer" in settings:
        moves[:2] = [_load(target, physical(resource, 2), settings["pointer"], 0)]
    elif "address" in settings:
        pairs = [physical(resource, 2), physical(settings["address"], 2)]
        moves[:2] = [make(target, "s_mov_b64", pairs)]
    return moves


def _add_wide(target: Target, result: int, pair: int, addend: int) -> list[Operation]:
    return [
        make(target, "s_add_u32", [physical(result), physical(pair), physical(addend)]),
        make(target, "s_addc_u32", [physical(result + 1), physical(pair + 1), immediate(ZERO)]),
    ]


def _set_flat_scratch(target: Target, given: int, wave_offset: int) -> list[Operation]:
    if target.has(Feature.FLAT_SCRATCH_HWREG):
        return _add_wide(target, given, given, wave_offset) + [
            make(target, "s_setreg_b32", [immediate(_FLAT_SCRATCH_LOW + n), physical(given + n)])
            for n in range(2)
        ]
    if target.has(Feature.FLAT_SCRATCH_POINTER):
        return _add_wide(target, FLAT_SCRATCH, given, wave_offset)
    # The pair holds a lane's size, and then the wave's offset in units of 256 bytes.
    offset = physical(given)
    return [
        make(target, "s_mov_b32", [physical(FLAT_SCRATCH), physical(given + 1)]),
        make(target, "s_add_i32", [offset, offset, physical(wave_offset)]),
        make(target, "s_lshr_b32", [physical(FLAT_SCRATCH + 1), offset, immediate(ZERO + 8)]),
    ]
