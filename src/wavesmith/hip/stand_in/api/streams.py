"""Streams, events and callbacks."""

from collections.abc import Callable

from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.api.copies import filling, flat, rows_of
from wavesmith.hip.stand_in.calls import Extent, Int, Unsigned, exported
from wavesmith.hip.stand_in.client import require
from wavesmith.hip.stand_in.device import KILOHERTZ, Device
from wavesmith.hip.stand_in.queues import NON_BLOCKING, Condition, Event, Operation, Stream

_LEAST_PRIORITY, _GREATEST_PRIORITY = 1, -1
_UNTIMED, _INTERPROCESS = 2, 4  # an event's flags
_EVENT_FLAGS = 7 | 7 << 29
# What `hipStreamWaitValue32` waits for, of the value in memory, the given one and the mask.
_TESTS: list[Callable[[int, int, int], object]] = [
    lambda found, given, mask: found & mask >= given,
    lambda found, given, mask: found & mask == given,
    lambda found, given, mask: found & mask & given,
    lambda found, given, mask: ~(found | given) & mask,
]


@exported("hipStreamCreate/1 hipStreamCreateWithFlags/2 hipStreamCreateWithPriority")
def _create(hip: Device, out: int, flags: Unsigned = Unsigned(0), priority: Int = Int(0)) -> None:
    require(out and flags <= NON_BLOCKING)
    stream = Stream(flags, max(_GREATEST_PRIORITY, min(priority, _LEAST_PRIORITY)))
    hip.client.put(out, "P", hip.remember(stream).handle)


@exported("hipStreamDestroy")
def _destroy(hip: Device, stream: Stream) -> None:
    require(hip.objects.pop(stream.handle, None), Status.INVALID_HANDLE)


@exported("hipDeviceGetStreamPriorityRange")
def _priorities(hip: Device, least: int, greatest: int) -> None:
    for out, value in ((least, _LEAST_PRIORITY), (greatest, _GREATEST_PRIORITY)):
        if out:
            hip.client.put(out, "i", value)


def _export_query(name: str, layout: str, value: Callable[[Stream], int]) -> None:
    @exported(name)
    def query(hip: Device, stream: Stream, out: int) -> None:
        hip.client.put(out, layout, value(stream))


_export_query("hipStreamGetFlags", "I", lambda stream: stream.flags)
_export_query("hipStreamGetPriority", "i", lambda stream: stream.priority)
_export_query("hipStreamGetId", "Q", lambda stream: stream.handle)
_export_query("hipStreamGetDevice", "i", lambda stream: 0)
_export_query("hipStreamIsCapturing", "i", lambda stream: stream.is_captured)


@exported("hipGetStreamDeviceId", is_plain=True)
def _device_of(hip: Device) -> int:
    return 0


@exported("hipStreamSynchronize")
def _synchronise(hip: Device, stream: Stream) -> None:
    hip.synchronise(stream)


@exported("hipStreamQuery")
def _query(hip: Device, stream: Stream) -> None:
    is_done = hip.queues.all_reached(True) if stream is hip.queues.null else stream.reached()
    require(is_done(), Status.NOT_READY)


def calling(hip: Device, function: int, arguments: Callable[[], tuple[int, int, int]]) -> Operation:
    require(function)

    def call() -> Condition:
        hip.callbacks.add(ticket := next(hip.tickets))
        hip.client.call_back(function, arguments(), ticket)
        return lambda: ticket not in hip.callbacks

    return call


@exported("hipStreamAddCallback")
def _add_callback(hip: Device, stream: Stream, function: int, data: int, flags: Unsigned) -> None:
    require(not flags)
    hip.queues.enqueue(stream, calling(hip, function, lambda: (stream.handle, hip.fault, data)))


@exported("hipLaunchHostFunc")
def _launch_on_host(hip: Device, stream: Stream, function: int, data: int) -> None:
    hip.queues.enqueue(stream, calling(hip, function, lambda: (data, 0, 0)))


def _export_values(bits: int) -> None:
    every, size = (1 << bits) - 1, bits // 8

    @exported(f"hipStreamWaitValue{bits}")
    def wait(
        hip: Device, stream: Stream, address: int, value: int, flags: Unsigned, mask: int
    ) -> None:
        place = rows_of(hip, flat(address, size), Extent(size, 1, 1))
        require(flags < len(_TESTS) and not place.is_pageable)

        def has_come() -> bool:
            found = int.from_bytes(place.read(hip, address, size)[0].tobytes(), "little")
            return bool(hip.fault or _TESTS[flags](found, value & every, mask & every))

        hip.queues.enqueue(stream, lambda: has_come)

    @exported(f"hipStreamWriteValue{bits}")
    def write(hip: Device, stream: Stream, address: int, value: int) -> None:
        hip.enqueue(stream, filling(hip, flat(address, size), Extent(size, 1, 1), value, size))


_export_values(32)
_export_values(64)


@exported("hipEventCreate/1 hipEventCreateWithFlags")
def _create_event(hip: Device, out: int, flags: Unsigned = Unsigned(0)) -> None:
    require(out and not flags & ~_EVENT_FLAGS and (flags >> 29).bit_count() <= 1)
    require(flags & (_UNTIMED | _INTERPROCESS) != _INTERPROCESS)
    hip.client.put(out, "P", hip.remember(Event(flags)).handle)


@exported("hipEventDestroy")
def _destroy_event(hip: Device, event: Event) -> None:
    del hip.objects[event.handle]


@exported("hipEventRecord hipEventRecordWithFlags")
def record(hip: Device, event: Event, stream: Stream) -> None:
    hip.is_timed |= not event.flags & _UNTIMED
    hip.enqueue(stream, lambda: setattr(event, "time", hip.clock))
    event.has_come = stream.reached()
    event.capture = stream.capture if stream.is_captured else None


@exported("hipStreamWaitEvent")
def _wait_event(hip: Device, stream: Stream, event: Event, flags: Unsigned) -> None:
    """A stream that waits for a captured event joins the capture."""
    require(flags <= 1)
    if event.capture and event.capture.origin:
        stream.capture = event.capture
    elif has_come := event.has_come:
        hip.queues.enqueue(stream, lambda: has_come)


@exported("hipEventSynchronize")
def _synchronise_event(hip: Device, event: Event) -> Status:
    if event.has_come:
        hip.wait_for(event.has_come)
    return hip.fault


@exported("hipEventQuery")
def _query_event(hip: Device, event: Event) -> None:
    require(not event.has_come or event.has_come(), Status.NOT_READY)


@exported("hipEventElapsedTime")
def _elapsed(hip: Device, out: int, first: int, last: int) -> None:
    require(out)
    start, stop = [hip.find(Event, each, Status.INVALID_HANDLE) for each in (first, last)]
    for event in (start, stop):
        require(event.has_come and not event.flags & _UNTIMED, Status.INVALID_HANDLE)
        _query_event(hip, event)
    hip.client.put(out, "f", (stop.time - start.time) / KILOHERTZ)
