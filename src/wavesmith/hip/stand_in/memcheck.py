"""Finds leaks, and reads of device memory that nothing has written."""

from collections import defaultdict

import numpy as np

from wavesmith.hip.stand_in.allocations import Allocation, Allocations, Kind
from wavesmith.hip.stand_in.log import Log
from wavesmith.sim.emulator.access import READS, REPLACES, SIGNALS, WRITES, Access
from wavesmith.sim.emulator.memory import Piece, lane_at
from wavesmith.sim.emulator.waves import Waves


def watch(log: Log, waves: Waves, piece: Piece, width: int, access: Access) -> None:
    """A dword of which some byte is written passes, for the sake of padding in structures."""
    region = piece.region
    if not isinstance(region, Allocation) or region.written is None:
        return
    if access not in (WRITES, SIGNALS, REPLACES) and not log.has_said(("unwritten", waves.at)):
        written = region.written.under(piece.offsets, width)
        unit = 4 if width % 4 == 0 else width
        if not written.all() and len(
            found := np.argwhere(~written.reshape(len(written), -1, unit).any(2))
        ):
            position, part = found[0].tolist()
            wave, lane = divmod(lane_at(piece.lanes, position), waves.wave_size)
            residents, offset = waves.residents, piece.offsets.item(position) + part * unit
            log.say(
                f"kernel '{residents.kernel.name}': {residents.kernel.describe(waves.at)}: "
                f"uninitialised read: nothing has written offset {offset} of {region.name} "
                f"(lane {lane} of {residents.describe(waves.ids.item(wave))})",
                ("unwritten", waves.at),
            )
    if access.verb != READS.verb:
        region.written.add(piece.offsets, width)


def report_leaks(log: Log, memory: Allocations) -> None:
    leaks: dict[str, list[int]] = defaultdict(list)
    for each in memory.live():
        if each.place and each.kind != Kind.REGISTERED:
            leaks[str(each.name)].append(each.size)
    for name, sizes in leaks.items():
        many = f" in {len(sizes):,} allocations" * (len(sizes) > 1)
        log.say(f"leak: {name} was never freed: {sum(sizes):,} bytes{many}")
