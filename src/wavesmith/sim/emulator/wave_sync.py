"""GWS, the global wave sync: barriers and semaphores that all the waves of a launch share.

A wave that must wait runs its instruction again and again, as one that polls memory does.
"""

import numpy as np

from wavesmith.sim.emulator.cross_lane import first_values
from wavesmith.sim.emulator.dispatch import SyncResource
from wavesmith.sim.emulator.faults import Violation
from wavesmith.sim.emulator.site import Action, Binder, Site
from wavesmith.sim.emulator.waves import POLLING, Waves, uniform
from wavesmith.target.features import Feature
from wavesmith.target.registers import M0, OFF


def _arrive(resource: SyncResource, action: str, wave: tuple[int, int], count: int) -> None:
    if action == "init":
        resource.counter = count
    elif action in ("barrier", "sema_p"):
        resource.queue.append(wave)
    if action == "barrier" and resource.counter > 0:
        resource.counter -= 1
    elif action == "barrier":
        resource.counter, resource.queue = count, []
    elif action == "sema_release_all":
        resource.counter, resource.queue = 0, []
    elif action != "init":
        resource.counter += {"sema_v": 1, "sema_br": count, "sema_p": 0}[action]
        released = min(resource.counter, len(resource.queue))
        resource.counter -= released
        del resource.queue[:released]


def _synchronise(site: Site) -> Action:
    action, base = site.name.removeprefix("ds_gws_"), site.scalar_register(M0)
    register, offset = site.operand("value"), site.inst.modifier("offset")
    read = None if register == OFF else site.lanes(site.slot("value"))
    if read and register % 2 and site.target.has(Feature.ALIGNED_VGPRS):
        raise Violation("the VGPR of a GWS instruction must be even")

    def run(waves: Waves) -> None:
        residents = waves.residents
        if waves.count > 1:
            uniform(waves.ids.tolist())  # each goes on alone
        resource = residents.dispatch.sync_resources[(uniform(base(waves)) >> 16) + offset & 63]
        wave = residents.groups.start, waves.ids.item(0)
        group = residents.groups[wave[1] // residents.waves_per_group]
        ordering = residents.global_races.ordering if residents.global_races else None
        if wave not in resource.visitors:
            resource.visitors.add(wave)
            _arrive(resource, action, wave, first_values(waves, read)[0] if read else 0)
            residents.memory.changes += 1
            if ordering:
                event = ordering.new_events(range(group, group + 1), waves.at)
                ordering.publish(group, event, [resource], needs_release=True)
        if wave in resource.queue:
            residents.global_reads += 1
            waves.pc, waves.state = waves.at, POLLING
        else:
            resource.visitors.remove(wave)
            if ordering:
                ordering.observe(group, [resource])
                ordering.acquire(np.array([group]))  # ROCm's grid barrier invalidates only before

    return run


BINDERS: dict[str, Binder] = {r"ds_gws_\w+": _synchronise}
