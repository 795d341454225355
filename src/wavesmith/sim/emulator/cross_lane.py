"""Instructions that reach other lanes' registers: DPP, permutes, lane reads and lane writes."""

import numpy as np

from wavesmith.sim.emulator.faults import unsupported
from wavesmith.sim.emulator.site import Action, Binder, Reader, Site
from wavesmith.sim.emulator.waves import Scalar, Waves, collapse, combine
from wavesmith.sim.semantics.lanes import (
    GROUP_PERMUTES,
    NO_LANE,
    dpp8_lanes,
    dpp_enabled,
    dpp_lanes,
)
from wavesmith.sim.semantics.table import Array
from wavesmith.target.registers import EXEC


def _every_wave(waves: Waves, pattern: Array) -> Array:
    return pattern[None].repeat(waves.count, axis=0).ravel()


class DataParallel:
    """DPP: the first source comes from another lane, and some lanes may be left unwritten."""

    def __init__(self, site: Site, sources: Array, enabled: Array, zero_fills: bool) -> None:
        self.sources = sources
        self.enabled = enabled
        self.zero_fills = zero_fills  # a lane with nothing to read takes 0 rather than sit out
        self.reads_inactive = bool(site.inst.modifier("fi"))
        self.wave_size = site.target.wave_size
        self.is_total = bool(enabled.all() and (sources != NO_LANE).all())

    @staticmethod
    def of(site: Site) -> "DataParallel | None":
        inst, size = site.inst, site.target.wave_size
        if "dpp8" in inst.form.modifiers:
            within_eights = dpp8_lanes(inst.modifier("dpp8"), size)
            return DataParallel(site, within_eights, np.ones(size, bool), True)
        if "dpp_ctrl" not in inst.form.modifiers:
            return None
        sources = dpp_lanes(inst.modifier("dpp_ctrl"), size)
        if sources is None:
            raise unsupported("this DPP control")
        enabled = dpp_enabled(inst.modifier("row_mask"), inst.modifier("bank_mask"), size)
        return DataParallel(site, sources, enabled, bool(inst.modifier("bound_ctrl")))

    def _gather(self, values: Array) -> Array:
        return values.reshape(-1, self.wave_size).take(self.sources, axis=1).ravel()

    def _readable(self, waves: Waves) -> Array:
        exists = _every_wave(waves, self.sources != NO_LANE)
        if self.reads_inactive or waves.lane_mask(EXEC) == (1 << self.wave_size) - 1:
            return exists
        readable: Array = exists & self._gather(waves.to_lanes(waves.lane_mask(EXEC)))
        return readable

    def permuted(self, read: Reader) -> Reader:
        def read_permuted(waves: Waves) -> Array:
            values = self._gather(read(waves))
            # `around` leaves `active` unset only if every lane has a source.
            return values if waves.active is None else values * self._readable(waves)

        return read_permuted

    def around(self, run: Action) -> Action:
        def run_enabled(waves: Waves) -> None:
            if self.is_total and waves.active is None:
                run(waves)
                return
            enabled = _every_wave(waves, self.enabled)
            active = enabled if self.zero_fills else enabled & self._readable(waves)
            waves.active = active if waves.active is None else active & waves.active
            run(waves)
            waves.exec_changed()

        return run_enabled


def _lane_indices(waves: Waves, lane: Scalar) -> Array:
    indices: Array = np.arange(0, waves.size, waves.wave_size) + np.array(lane) % waves.wave_size
    return indices


def _first_lane(waves: Waves) -> Scalar:
    return combine(lambda mask: max((mask & -mask).bit_length() - 1, 0), waves.lane_mask(EXEC))


def first_values(waves: Waves, read: Reader) -> list[int]:
    """What the first active lane of each wave has."""
    values: list[int] = read(waves)[_lane_indices(waves, _first_lane(waves))].tolist()
    return values


def _read_lane(site: Site) -> Action:
    read, write = site.lanes(1), site.scalar_result(site.inst.operands[0])
    choose = site.scalar(2) if site.name == "v_readlane_b32" else _first_lane

    return lambda waves: write(
        waves, collapse(read(waves)[_lane_indices(waves, choose(waves))].tolist())
    )


def _write_lane(site: Site) -> Action:
    number, value, lane = site.inst.operands[0], site.scalar(1), site.scalar(2)
    site.note_write(number)

    def run(waves: Waves) -> None:
        changed = waves.vectors[number].copy()
        changed[_lane_indices(waves, lane(waves))] = value(waves)
        waves.vectors[number] = changed

    return run


def _permute_rows(site: Site) -> Action:
    """Each lane reads from its own row of 16, or from the other row of its pair."""
    read, write = site.lanes(1), site.vector_result(site.inst.operands[0])
    other_row = 16 * ("permlanex" in site.name)
    reads_inactive, zero_fills = (site.inst.modifier("op_sel") >> bit & 1 for bit in (0, 1))
    if "_var_" in site.name:
        choose = site.lanes(2)
    else:
        low, high = site.lanes(2), site.lanes(3)

        def choose(waves: Waves) -> Array:
            column = waves.lane_numbers & 15
            return np.where(column < 8, low(waves), high(waves)) >> 4 * (column & 7)

    def run(waves: Waves) -> None:
        sources = (np.arange(waves.size) & ~15 ^ other_row) | choose(waves) & 15
        values = read(waves)[sources]
        if waves.active is None or reads_inactive:
            write(waves, values)
        else:
            unread = 0 if zero_fills else waves.vectors[site.inst.operands[0]]
            write(waves, np.where(waves.active[sources], values, unread))

    return run


def _exchange_halves(site: Site) -> Action:
    read, write = site.lanes(1), site.vector_result(site.inst.operands[0])
    if site.target.wave_size == 32:
        return lambda waves: None
    return lambda waves: write(waves, read(waves)[np.arange(waves.size) ^ 32])


def _swap_rows(site: Site) -> Action:
    """The first operand's odd blocks of lanes change places with the second's even blocks."""
    block = 16 if "16_swap" in site.name else 32
    read_first, read_second = site.lanes(0), site.lanes(1)
    write_first, write_second = (site.vector_result(number) for number in site.inst.operands[:2])

    def run(waves: Waves) -> None:
        first, second, lanes = read_first(waves), read_second(waves), np.arange(waves.size)
        write_first(waves, np.where(lanes & block, second[lanes ^ block], first))
        write_second(waves, np.where(lanes & block, second, first[lanes ^ block]))

    return run


def _permute_groups(site: Site) -> Action:
    """Within groups of lanes, whose size is the last operand. Inactive lanes can be read."""
    read, amount, size = site.lanes(1), site.lanes(2), site.lanes(3)
    write, choose = (
        site.vector_result(site.inst.operands[0]),
        GROUP_PERMUTES[site.name.split("_")[2]],
    )

    def run(waves: Waves) -> None:
        lanes = waves.lane_numbers.astype(np.int64)
        sources = choose(lanes, amount(waves).astype(np.int64), size(waves).astype(np.int64))
        write(waves, read(waves)[np.arange(waves.size) - lanes + sources % waves.wave_size])

    return run


BINDERS: dict[str, Binder] = {
    r"v_read(first)?lane_b32": _read_lane,
    r"v_writelane_b32": _write_lane,
    r"v_permlanex?16(_var)?_b32": _permute_rows,
    r"v_permlane_(bcast|up|down|xor)_b32": _permute_groups,
    r"v_permlane64_b32": _exchange_halves,
    r"v_permlane(16|32)_swap_b32": _swap_rows,
}
