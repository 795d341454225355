"""Allocating and freeing memory of every kind, and asking what a pointer is."""

from dataclasses import dataclass, field

from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.allocations import DEVICE_BYTES, Allocation, Kind, Mirror
from wavesmith.hip.stand_in.api.devices import PITCH_ALIGNMENT
from wavesmith.hip.stand_in.calls import Extent, Int, Ordinal, Unsigned, exported
from wavesmith.hip.stand_in.client import require
from wavesmith.hip.stand_in.device import Device
from wavesmith.hip.stand_in.queues import Object, Stream

_COHERENCE_FLAGS = 3 << 30  # of pinned memory; they contradict each other
_FINE_GRAINED_FLAGS = (1, 2)  # the second is for signals
_DEFAULT_POOL = 0x200
_HOST, _DEVICE, _MANAGED = (
    1,
    2,
    3,
)  # HIP 5 counts the first two from 0, and calls managed memory host
_TYPES = {Kind.PINNED: _HOST, Kind.REGISTERED: _HOST, Kind.MANAGED: _MANAGED}
_NO_DEVICE = -2


@dataclass(eq=False)
class Pool(Object):
    """It holds nothing back, so its attributes change nothing."""

    attributes: dict[int, bytes] = field(default_factory=dict)


def _allocate(hip: Device, out: int, kind: Kind, size: int, flags: int = 0) -> None:
    hip.client.put(out, "P", 0)
    if size:
        made = hip.allocate(kind, size)
        made.flags = flags
        hip.client.put(out, "P", made.base)


@exported("hipMalloc/2 hipExtMallocWithFlags")
def _malloc(hip: Device, out: int, size: int, flags: Unsigned = Unsigned(0)) -> None:
    require(flags <= 4)
    _allocate(
        hip, out, Kind.FINE_GRAINED if flags in _FINE_GRAINED_FLAGS else Kind.DEVICE, size, flags
    )


@exported("hipHostMalloc hipHostAlloc hipExtHostAlloc hipMallocHost/2 hipMemAllocHost/2")
def _malloc_pinned(hip: Device, out: int, size: int, flags: Unsigned = Unsigned(0)) -> None:
    hip.client.put(out, "P", 0)
    require(flags & _COHERENCE_FLAGS != _COHERENCE_FLAGS)
    _allocate(hip, out, Kind.PINNED, size, flags)


@exported("hipMallocManaged")
def _malloc_managed(hip: Device, out: int, size: int, flags: Unsigned) -> None:
    require(size and flags in (1, 2))
    _allocate(hip, out, Kind.MANAGED, size)


def _pitch(width: int) -> int:
    return width + PITCH_ALIGNMENT - 1 & -PITCH_ALIGNMENT


@exported("hipMallocPitch hipMemAllocPitch")
def _malloc_pitched(hip: Device, out: int, pitch: int, width: int, height: int) -> None:
    require(pitch)
    _allocate(hip, out, Kind.DEVICE, _pitch(width) * height)
    hip.client.put(pitch, "N", _pitch(width) % 2**64)


@exported("hipMalloc3D")
def _malloc_3d(hip: Device, out: int, extent: Extent) -> None:
    require(out)
    _malloc_pitched(hip, out, out + 8, extent.width, extent.height * extent.depth)
    hip.client.put(out + 16, "2N", extent.width, extent.height)


@exported("hipMallocAsync")
def _malloc_async(hip: Device, out: int, size: int, stream: Stream) -> None:
    """What a graph allocates is not the program's to free, and stays for its next launch."""
    if stream.is_captured:
        hip.client.put(out, "P", hip.memory.allocate(Kind.DEVICE, size).base)
    else:
        _allocate(hip, out, Kind.DEVICE, size)


@exported("hipMallocFromPoolAsync")
def _malloc_from_pool(hip: Device, out: int, size: int, pool: Pool, stream: Stream) -> None:
    _malloc_async(hip, out, size, stream)


def _allocation(hip: Device, address: int, status: Status = Status.INVALID_VALUE) -> Allocation:
    found = hip.memory.holding(address)
    require(found, status)
    assert found
    return found


def _freeable(hip: Device, address: int) -> Allocation:
    found = _allocation(hip, address)
    require(found.base == address and found.kind not in (Kind.REGISTERED, Kind.CODE))
    return found


@exported("hipFree hipHostFree hipFreeHost")
def _free(hip: Device, address: int) -> None:
    if address:
        hip.synchronise()
        hip.memory.free(_freeable(hip, address), hip.client.place())


@exported("hipFreeAsync")
def _free_async(hip: Device, address: int, stream: Stream) -> None:
    found, place = _freeable(hip, address), hip.client.place()

    def free() -> None:
        if found.place and hip.memory.holding(address) is found:
            hip.memory.free(found, place)

    hip.enqueue(stream, free)


@exported("hipHostRegister")
def _register(hip: Device, address: int, size: int, flags: Unsigned) -> None:
    require(address and 0 < size <= DEVICE_BYTES)
    require(not hip.memory.overlaps(address, address + size), Status.HOST_MEMORY_ALREADY_REGISTERED)
    mirror = Mirror(address, size, hip.client.place(), lambda *both: hip.client.read_into(*both))
    hip.memory.add(mirror).flags = flags


@exported("hipHostUnregister")
def _unregister(hip: Device, address: int) -> None:
    require(address)
    hip.synchronise()
    found = _allocation(hip, address, Status.HOST_MEMORY_NOT_REGISTERED)
    require(
        found.kind == Kind.REGISTERED and found.base == address, Status.HOST_MEMORY_NOT_REGISTERED
    )
    hip.memory.free(found)


@exported("hipHostGetDevicePointer")
def _device_pointer(hip: Device, out: int, address: int, flags: Unsigned) -> None:
    require(_allocation(hip, address).kind in _TYPES and not flags)
    hip.client.put(out, "P", address)


@exported("hipHostGetFlags")
def _flags(hip: Device, out: int, address: int) -> None:
    hip.client.put(out, "I", _allocation(hip, address).flags)


@exported("hipMemGetInfo")
def _free_and_total(hip: Device, free: int, total: int) -> None:
    for out, size in ((free, DEVICE_BYTES - hip.memory.used), (total, DEVICE_BYTES)):
        if out:
            hip.client.put(out, "N", size)


@exported("hipMemPtrGetInfo")
def _size(hip: Device, address: int, out: int) -> None:
    hip.client.put(out, "N", _allocation(hip, address).size)


@exported("hipMemGetAddressRange")
def _range(hip: Device, base: int, size: int, address: int) -> None:
    found = _allocation(hip, address, Status.NOT_FOUND)
    for out, value in ((base, found.base), (size, found.size)):
        if out:
            hip.client.put(out, "N", value)


def _memory_type(hip: Device, kind: Kind) -> int:
    number = _TYPES.get(kind, _DEVICE)
    return number if hip.major >= 6 else int(number == _DEVICE)


@exported("hipPointerGetAttributes")
def _attributes(hip: Device, out: int, address: int) -> None:
    if address and hip.major >= 6 and not hip.memory.holding(address):
        hip.client.put(out, "iiPPiI", 0, _NO_DEVICE, 0, 0, 0, 0)
        return
    found = _allocation(hip, address)
    pointers, is_managed = (address, address * (found.kind in _TYPES)), found.kind == Kind.MANAGED
    hip.client.put(
        out, "iiPPiI", _memory_type(hip, found.kind), 0, *pointers, is_managed, found.flags
    )


@exported("hipPointerGetAttribute")
def _attribute(hip: Device, out: int, attribute: Int, address: int) -> None:
    found = _allocation(hip, address)
    answers = {
        2: ("I", _memory_type(hip, found.kind)),
        3: ("P", address),
        4: ("P", address * (found.kind in _TYPES)),
        6: ("I", 1),  # that operations on it synchronise
        7: ("Q", found.base),  # as an id
        8: ("I", found.kind == Kind.MANAGED),
        9: ("i", 0),  # the device
        11: ("P", found.base),
        12: ("N", found.size),
        13: ("I", 1),  # that it is mapped
    }
    require(attribute in answers, Status.NOT_SUPPORTED)
    hip.client.put(out, *answers[attribute])


@exported("hipMemPrefetchAsync hipMemPrefetchAsync_v2 hipMemAdvise hipMemAdvise_v2")
def _advise(hip: Device, address: int, size: int) -> None:
    """Managed memory is never moved."""
    found = _allocation(hip, address)
    require(0 < size <= found.base + found.size - address)


@exported("hipStreamAttachMemAsync")
def _attach(hip: Device, stream: Stream, address: int) -> None:
    _allocation(hip, address)


@exported("hipDeviceGetDefaultMemPool hipDeviceGetMemPool")
def _default_pool(hip: Device, out: int, device: Ordinal) -> None:
    hip.objects.setdefault(_DEFAULT_POOL, Pool(handle=_DEFAULT_POOL))
    hip.client.put(out, "P", _DEFAULT_POOL)


@exported("hipMemPoolCreate")
def _create_pool(hip: Device, out: int) -> None:
    hip.client.put(out, "P", hip.remember(Pool()).handle)


@exported("hipMemPoolDestroy")
def _destroy_pool(hip: Device, pool: Pool) -> None:
    del hip.objects[pool.handle]


@exported("hipMemPoolTrimTo hipMemPoolSetAccess")
def _leave_pool(hip: Device, pool: Pool) -> None:
    """It has nothing to give back, and the one device has access."""


def _attribute_bytes(attribute: int) -> int:
    """The first three are switches, and the others are sizes."""
    return 4 if attribute <= 3 else 8


@exported("hipMemPoolSetAttribute")
def _set_pool_attribute(hip: Device, pool: Pool, attribute: Int, value: int) -> None:
    pool.attributes[attribute] = hip.client.read(value, _attribute_bytes(attribute))


@exported("hipMemPoolGetAttribute")
def _pool_attribute(hip: Device, pool: Pool, attribute: Int, out: int) -> None:
    require(attribute <= 4, Status.NOT_SUPPORTED)  # the others count what a pool holds
    hip.client.write(out, pool.attributes.get(attribute, bytes(_attribute_bytes(attribute))))
