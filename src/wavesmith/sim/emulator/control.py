"""Program control: branches, calls, waits, barriers, messages and the hardware registers."""

import operator
import re
from collections.abc import Callable

from wavesmith.mc.high_vgprs import MODE_BITS, to_mode_register
from wavesmith.sim.emulator import barriers, counted_barriers, mode
from wavesmith.sim.emulator.counters import (
    ASYNC,
    EXPORTS,
    LDS,
    LOADS,
    SAMPLES,
    SCALAR,
    STORES,
    TENSORS,
    UNORDERED,
)
from wavesmith.sim.emulator.faults import Violation, unsupported
from wavesmith.sim.emulator.memory import PRIVATE_APERTURE, SHARED_APERTURE
from wavesmith.sim.emulator.site import Action, Binder, Site
from wavesmith.sim.emulator.transfer import issuer
from wavesmith.sim.emulator.waves import (
    AT_BARRIER,
    ENDED,
    Scalar,
    Waves,
    collapse,
    combine,
    uniform,
)
from wavesmith.sim.semantics.scalar import signed
from wavesmith.target.features import Feature
from wavesmith.target.instructions import Flag
from wavesmith.target.registers import EXEC, FLAT_SCRATCH, M0, SCC, VCC

_CONDITIONS = {"scc": SCC, "vcc": VCC, "exec": EXEC}
_WAITED_COUNTERS = {
    "vmcnt": LOADS,
    "loadcnt": LOADS,
    "vscnt": STORES,
    "storecnt": STORES,
    "lgkmcnt": LDS,
    "dscnt": LDS,
    "kmcnt": SCALAR,
    "expcnt": EXPORTS,
    "samplecnt": SAMPLES,
    "asynccnt": ASYNC,
    "tensorcnt": TENSORS,
}
_HIGH_VGPR_BITS = to_mode_register(MODE_BITS)
_DEBUG_TRAP = 3
_INTERRUPT = 1
_UNHURRIED_READS = 4096
_LONGEST_SKIP = 1 << 18  # well within the narrowest counter
# Hardware registers, by id.
_MODE, _STATUS, _APERTURES, _FLAT_SCRATCH_LOW, _FLAT_SCRATCH_HIGH, _CYCLES = 1, 2, 15, 20, 21, 29
_TRAP_STATUS, _MEMORY_VIOLATION = 3, 8  # and a bit of it
_SCHEDULING = 26
_CLUSTER_STATUS, _CLUSTER_ID, _GROUP_IN_CLUSTER = 28, 6, 21  # and where two fields start


def _nothing(site: Site) -> Action:
    site.is_arithmetic = not site.flags & (Flag.LDS | Flag.VMEM | Flag.SMEM)  # those are timed
    return lambda waves: None


# Branches
def _distance(site: Site) -> int:
    """In bytes, from the next instruction."""
    return 4 * signed(site.inst.operands[-1], 16)


def _branch(site: Site) -> Action:
    distance = _distance(site)
    return lambda waves: setattr(waves, "pc", waves.pc + distance)


def _conditional_branch(site: Site) -> Action:
    register, test = re.findall(r"_(scc|vcc|exec)(\w+)", site.name)[0]
    read = site.scalar_register(_CONDITIONS[register], site.target.lane_mask_dwords)
    distance, if_zero = _distance(site), test in ("0", "z")

    def run(waves: Waves) -> None:
        value = read(waves)
        if (
            uniform(combine(operator.not_, value)) if type(value) is list else not value
        ) == if_zero:
            waves.pc += distance

    return run


def _jump(site: Site) -> Action:
    """Any of: save the next instruction's address, go to an address, and go a distance."""
    saves = site.name != "s_setpc_b64"
    save = site.scalar_result(site.inst.operands[0], 2) if saves else None
    is_absolute = site.name in ("s_setpc_b64", "s_swappc_b64")
    read = site.scalar(int(saves), 2) if is_absolute else None
    distance = _distance(site) if site.name == "s_call_b64" else 0

    def run(waves: Waves) -> None:
        address = uniform(read(waves)) if read else waves.pc + distance
        if save:
            save(waves, waves.pc)
        waves.pc = address

    return run


def _jump_by(site: Site) -> Action:
    read = site.scalar(0, 2)
    return lambda waves: setattr(waves, "pc", waves.pc + signed(uniform(read(waves)), 64))


def _end(site: Site) -> Action:
    return lambda waves: setattr(waves, "state", ENDED)


def _trap(site: Site) -> Action:
    if site.name == "s_trap" and site.inst.operands[0] == _DEBUG_TRAP:
        return _nothing(site)
    raise Violation("the kernel trapped")


# Waits
def _counts(site: Site) -> list[tuple[int, int]]:
    """The counters that the instruction waits for, each with the count that it allows."""
    immediate = site.inst.operands[-1] if site.inst.operands else 0
    if site.name == "s_wait_idle":
        return [(counter, 0) for counter in range(len(site.counter_names.names))]
    if site.name == "s_waitcnt":
        return list(zip((LOADS, EXPORTS, LDS), site.target.waits.unpack(immediate), strict=True))
    counters = [_WAITED_COUNTERS[name] for name in site.name.split("_")[2:]]
    fields = (immediate >> 8 & 63, immediate & 63)
    return list(zip(counters, fields[-len(counters) :], strict=True))


def _wait(site: Site) -> Action:
    capacities = site.counter_names.capacities
    counts = [(counter, count) for counter, count in _counts(site) if count < capacities[counter]]
    site.awaited = counts

    def run(waves: Waves) -> None:
        for counter, count in counts:
            waves.counters.wait(counter, count)

    return run


def _barrier(site: Site) -> Action:
    arrives, waits = site.name != "s_barrier_wait", "signal" not in site.name
    if site.inst.operands and signed(site.constant(0) or 0, 16) != counted_barriers.WORK_GROUP:
        return counted_barriers.signal(site) if arrives else counted_barriers.wait(site)
    tell = site.scalar_result(SCC) if site.name.endswith("_isfirst") else None

    def run(waves: Waves) -> None:
        if tell:
            tell(waves, collapse(barriers.are_first(waves).astype(int).tolist()))
        if arrives:
            barriers.arrive(waves)
        if waits:
            waves.state = AT_BARRIER

    return run


def _message(site: Site) -> Action:
    """A message takes its place on the counter. The host hears an interrupt."""
    issue, number = issuer(site, [(site.counter_names.scalar, UNORDERED)]), site.inst.operands[-1]
    if site.name != "s_sendmsg":
        return issue

    def send(waves: Waves) -> None:
        dispatch = waves.residents.dispatch
        issue(waves)
        if dispatch.kernel.end:
            dispatch.messages.append((number, uniform(waves.scalars[M0])))
        if dispatch.hostcalls and number == _INTERRUPT:
            dispatch.hostcalls.serve()

    return send


def _time(waves: Waves) -> int:
    """Programs delay by watching the clock, so on a device it runs ever faster for those who do."""
    residents, dispatch = waves.residents, waves.residents.dispatch
    residents.clock_reads += 1
    if dispatch.platform and residents.clock_reads > _UNHURRIED_READS:
        waves.clock += min(waves.clock - dispatch.platform.clock >> 6, _LONGEST_SKIP)
        dispatch.latest_time = max(dispatch.latest_time, waves.clock)
    return waves.clock


def _read_clock(site: Site) -> Action:
    """The time instructions give the waves' clock, and so does every message that has an answer."""
    write = site.scalar_result(site.inst.operands[0], site.inst.dwords(0))
    issue = _message(site)

    def run(waves: Waves) -> None:
        write(waves, _time(waves))
        issue(waves)

    return run


def _read_cycles(site: Site) -> Action:
    write = site.scalar_result(site.inst.operands[0], 2)
    return lambda waves: write(waves, _time(waves))


# Hardware registers
def _hardware_field(immediate: int) -> tuple[int, int, int]:
    """The register's id, the field's first bit, and a mask of its width."""
    return immediate & 63, immediate >> 6 & 31, (2 << (immediate >> 11 & 31)) - 1


def _cluster_status(waves: Waves) -> Scalar:
    residents = waves.residents
    if not (shape := residents.kernel.cluster):
        return 0
    x, y, z = residents.group_ids[:, waves.ids // residents.waves_per_group]
    places = x % shape[0] + shape[0] * (y % shape[1] + shape[1] * (z % shape[2]))
    return collapse((1 << _CLUSTER_ID | places << _GROUP_IN_CLUSTER).tolist())


def _get_register(site: Site) -> Action:
    register, first, mask = _hardware_field(site.inst.operands[1])
    write = site.scalar_result(site.inst.operands[0])
    readers: dict[int, Callable[[Waves], Scalar]] = {
        _MODE: lambda waves: waves.mode,
        _STATUS: lambda waves: waves.scalars[SCC],
        _APERTURES: lambda waves: SHARED_APERTURE >> 32 | PRIVATE_APERTURE >> 48,
        _FLAT_SCRATCH_LOW: lambda waves: waves.scalars[FLAT_SCRATCH],
        _FLAT_SCRATCH_HIGH: lambda waves: waves.scalars[FLAT_SCRATCH + 1],
        _CLUSTER_STATUS: _cluster_status,
        _CYCLES: _time,
        _CYCLES + 1: lambda waves: waves.clock >> 32,
    }
    read = readers.get(register, lambda waves: 0)  # the rest tell of traps and of placement
    return lambda waves: write(waves, combine(lambda value: value >> first & mask, read(waves)))


def _set_register(site: Site) -> Action:
    if site.name in ("s_round_mode", "s_denorm_mode"):
        first = mode.ROUNDING_SHIFT if site.name == "s_round_mode" else mode.DENORMAL_SHIFT
        register, mask, read = _MODE, 15, site.scalar(0)
    else:
        (register, first, mask), read = _hardware_field(site.inst.operands[0]), site.scalar(1)

    def merge(old: int, new: int) -> int:
        return (old & ~(mask << first) | (new & mask) << first) & 0xFFFFFFFF

    def merge_mode(old: int, new: int) -> int:
        return merge(old, new) & ~leaked | new & leaked

    is_faulty = site.name == "s_setreg_imm32_b32" and site.target.has(Feature.MODE_WRITE_BUG)
    leaked = _HIGH_VGPR_BITS * is_faulty
    if register == _MODE:
        return lambda waves: setattr(
            waves, "mode", uniform(combine(merge_mode, waves.mode, read(waves)))
        )
    if register in (_FLAT_SCRATCH_LOW, _FLAT_SCRATCH_HIGH) and site.target.has(
        Feature.FLAT_SCRATCH_HWREG
    ):
        number = FLAT_SCRATCH + register - _FLAT_SCRATCH_LOW
        write = site.scalar_result(number)
        return lambda waves: write(waves, combine(merge, waves.scalars[number], read(waves)))
    if register == _SCHEDULING and site.target.has(Feature.SPLIT_COUNTERS):
        return _nothing(site)  # it turns off checks between instructions, which here run in turn
    if (register, first, mask) == (_TRAP_STATUS, _MEMORY_VIOLATION, 1):
        return _nothing(site)  # a violation is a fault here, so the bit is always clear
    raise unsupported(f"writing hardware register {register}")


def _set_high_vgprs(site: Site) -> Action:
    bits = to_mode_register(site.inst.operands[0] & MODE_BITS)
    return lambda waves: setattr(waves, "mode", waves.mode & ~_HIGH_VGPR_BITS | bits)


def _set_index(site: Site) -> Action:
    """`m0` holds the index in its low byte, and in bits 12 to 15 the operands that it moves."""
    action = site.name.rpartition("_")[2]
    if action == "off":
        return lambda waves: setattr(waves, "mode", waves.mode & ~mode.INDEXES_VGPRS)
    index = site.scalar_register(M0) if action == "mode" else site.scalar(0)
    changed, operands = (0xFF, 0) if action == "idx" else (0xF0FF, site.inst.operands[-1] << 12)

    def merge(old: int, new: int) -> int:
        return old & ~changed | operands | new & 0xFF

    def run(waves: Waves) -> None:
        waves.scalars[M0] = combine(merge, waves.scalars[M0], index(waves))
        if action == "on":
            waves.mode |= mode.INDEXES_VGPRS

    return run


_HINTS = (
    "s_nop v_nop ds_nop s_sleep s_sleep_var s_setprio s_clause s_delay_alu s_waitcnt_depctr "
    "s_wait_alu s_wait_event s_wait_bvhcnt s_inst_prefetch s_version s_wakeup "
    "s_set_inst_prefetch_distance s_(buffer_)?prefetch_.* s_(in|de)cperflevel s_ttracedata(_imm)? "
    "s_icache_inv s_dcache_.* s_gl1_inv s_atc_probe.* s_singleuse_vdst v_pipeflush v_clrexcp "
    "s_cbranch_cdbg.* s_wait_xcnt s_monitor_sleep s_setprio_inc_wg s_wakeup_barrier "
    "(flat|global)_prefetch_b8"
)
BINDERS: dict[str, Binder] = {
    _HINTS.replace(" ", "|"): _nothing,
    r"s_branch": _branch,
    r"s_cbranch_(scc[01]|vccn?z|execn?z)": _conditional_branch,
    r"s_(getpc|setpc|swappc|call)_b64": _jump,
    r"s_add_pc_i64": _jump_by,
    r"s_endpgm": _end,
    r"s_trap|s_sethalt|s_sendmsghalt|s_code_end|v_illegal": _trap,
    r"s_wait(cnt|_idle|(cnt)?(_\w+cnt)+)": _wait,
    r"s_barrier(_signal(_isfirst)?|_wait)?": _barrier,
    r"s_sendmsg": _message,
    r"s_mem(real)?time|s_sendmsg_rtn_b(32|64)": _read_clock,
    r"s_get_shader_cycles_u64": _read_cycles,
    r"s_set_vgpr_msb": _set_high_vgprs,
    r"s_getreg_b32": _get_register,
    r"s_setreg(_imm32)?_b32|s_(round|denorm)_mode": _set_register,
    r"s_set_gpr_idx_(on|off|idx|mode)": _set_index,
}
