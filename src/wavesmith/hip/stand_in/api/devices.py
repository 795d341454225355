"""The device and its properties, contexts, versions and errors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wavesmith.hip import abi
from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.allocations import DEVICE_BYTES
from wavesmith.hip.stand_in.calls import Int, Ordinal, Unsigned, exported
from wavesmith.hip.stand_in.client import require
from wavesmith.hip.stand_in.device import KILOHERTZ, Device
from wavesmith.target.features import Feature
from wavesmith.target.processors import ANY, Target
from wavesmith.target.timings import timings_of

MOST_ITEMS = 1024
PITCH_ALIGNMENT = 256
MOST_TEXELS, MOST_LAYERS = 16384, 8192  # along an axis of an image, and along its third
_INT_MAX = 2**31 - 1
_RELEASES = {5: 50700000, 6: 60400000, 7: 70100000}
_CONTEXT = 0x100
_BUS_ID = "0000:01:00.0"
_UUID = b"wavesmith-device"
# Of `hipDeviceArch_t`: all but funnel shifts, the extended barriers, surfaces and nested launches.
_ARCHITECTURE_BITS = 0b0_1001_0111_1111_1111
_SUPPORTED = """
    canMapHostMemory canUseHostPointerForRegisteredMem canUseStreamWaitValue concurrentKernels
    concurrentManagedAccess cooperativeLaunch deviceOverlap directManagedMemAccessFromHost
    fineGrainSupport globalL1CacheSupported hostNativeAtomicSupported hostRegisterSupported
    localL1CacheSupported managedMemory memoryPoolsSupported streamPrioritiesSupported
    unifiedAddressing
"""


def _full_id(target: Target) -> str:
    """A device's id states each setting that it has."""
    settings = dict(
        each.replace("+", " +").replace("-", " -").split() for each in target.id.split(":")[1:]
    )
    for name, setting, usual in (("sramecc", target.sramecc, "+"), ("xnack", target.xnack, "-")):
        if setting == ANY:
            settings[name] = usual
    return target.name + "".join([f":{name}{sign}" for name, sign in sorted(settings.items())])


def properties(target: Target) -> dict[str, Any]:
    """By HIP's names. Those that are not here are 0. Rates are those of the timing model."""
    major, minor, stepping = target.version
    timings, has_images = timings_of(target), int(target.has(Feature.IMAGES))
    waves = target.simds * target.compute_units // target.multiprocessors * target.max_waves
    return dict.fromkeys(_SUPPORTED.split(), 1) | {
        "name": f"Wavesmith emulator of {target.name}".encode(),
        "gcnArchName": _full_id(target).encode(),
        "gcnArch": 100 * major + 10 * minor + stepping,
        "uuid": _UUID,
        "major": major,
        "minor": minor,
        "arch": _ARCHITECTURE_BITS,
        "pciBusID": 1,
        "asyncEngineCount": 1,
        "numberOfXccs": 1,
        "multiProcessorCount": target.multiprocessors,
        "warpSize": target.wave_size,
        "maxThreadsPerBlock": MOST_ITEMS,
        "maxThreadsDim": [MOST_ITEMS] * 3,
        "maxGridSize": [_INT_MAX, 65536, 65536],
        "maxThreadsPerMultiProcessor": waves * target.wave_size,
        "maxBlocksPerMultiProcessor": waves,
        "maxAvailableVgprsPerThread": target.addressable_vgprs,
        "regsPerBlock": 65536,
        "regsPerMultiprocessor": 65536,
        "sharedMemPerBlock": target.lds_bytes,
        "sharedMemPerBlockOptin": target.lds_bytes,
        "sharedMemPerMultiprocessor": target.lds_bytes,
        "maxSharedMemoryPerMultiProcessor": target.lds_bytes,
        "totalGlobalMem": DEVICE_BYTES,
        "totalConstMem": _INT_MAX,
        "memPitch": _INT_MAX,
        "imageSupport": has_images,
        "maxTexture1D": MOST_TEXELS * has_images,
        "maxTexture1DLinear": _INT_MAX * has_images,
        "maxTexture2D": [MOST_TEXELS * has_images] * 2,
        "maxTexture3D": [each * has_images for each in (MOST_TEXELS, MOST_TEXELS, MOST_LAYERS)],
        "textureAlignment": PITCH_ALIGNMENT,
        "texturePitchAlignment": PITCH_ALIGNMENT,
        "l2CacheSize": timings.l2_bytes,
        "clockRate": KILOHERTZ,
        "clockInstructionRate": KILOHERTZ,
        "wallClockRate": KILOHERTZ,
        "memoryClockRate": KILOHERTZ,
        "memoryBusWidth": 4 * timings.dram_rate,  # in bits, at two transfers a cycle
    }


def filled(layout: np.dtype[Any], values: dict[str, Any]) -> bytes:
    structure = np.zeros((), layout)
    for name in values.keys() & (layout.names or ()):
        structure[name] = values[name]
    return structure.tobytes()


@exported("hipGetDeviceProperties hipGetDevicePropertiesR0000")
def _old_properties(hip: Device, out: int, device: Ordinal) -> None:
    hip.client.write(out, filled(abi.PROPERTIES_5, properties(hip.target)))


@exported("hipGetDevicePropertiesR0600")
def _properties(hip: Device, out: int, device: Ordinal) -> None:
    hip.client.write(out, filled(abi.PROPERTIES_6, properties(hip.target)))


@exported("hipDeviceGetAttribute")
def _attribute(hip: Device, out: int, attribute: Int, device: Ordinal) -> None:
    require(any(attribute in each for each in abi.DEVICE_ATTRIBUTE_RANGES))
    known, values = properties(hip.target), dict[int, int]()
    for number, name in abi.DEVICE_ATTRIBUTES.items():
        values.update(enumerate(np.ravel(known[name]).tolist(), number))
    hip.client.put(out, "i", min(values.get(attribute, 0), _INT_MAX))


def _answer(names: str, layout: str, value: Callable[[Device], object]) -> None:
    """Functions that only store a value. Some are asked about a device."""

    @exported(names)
    def store(hip: Device, out: int, device: Ordinal = Ordinal(0)) -> None:
        hip.client.put(out, layout, value(hip))


_answer("hipGetDeviceCount/1", "i", lambda hip: 1)
_answer("hipGetDevice/1 hipDeviceGet hipCtxGetDevice/1", "i", lambda hip: 0)
_answer("hipChooseDevice/1 hipChooseDeviceR0000/1 hipChooseDeviceR0600/1", "i", lambda hip: 0)
_answer("hipDeviceGetCacheConfig/1", "i", lambda hip: 0)
_answer("hipDeviceGetSharedMemConfig/1", "i", lambda hip: 1)  # banks of four bytes
_answer("hipDeviceTotalMem", "N", lambda hip: DEVICE_BYTES)
_answer("hipDeviceGetUuid", "16s", lambda hip: _UUID)
_answer("hipGetDeviceFlags/1", "I", lambda hip: hip.flags)
_answer("hipRuntimeGetVersion/1 hipDriverGetVersion/1", "i", lambda hip: _RELEASES[hip.major])
_answer("hipCtxCreate/1 hipCtxGetCurrent/1 hipCtxPopCurrent/1", "P", lambda hip: _CONTEXT)
_answer("hipDevicePrimaryCtxRetain", "P", lambda hip: _CONTEXT)


def _put_text(hip: Device, out: int, room: int, text: bytes) -> None:
    require(room > 0)
    hip.client.write(out, text[: room - 1] + b"\0")
    require(len(text) < room)


@exported("hipDeviceGetName")
def _name(hip: Device, out: int, room: Int, device: Ordinal) -> None:
    _put_text(hip, out, room, properties(hip.target)["name"])


@exported("hipDeviceGetPCIBusId")
def _bus_id(hip: Device, out: int, room: Int, device: Ordinal) -> None:
    _put_text(hip, out, room, _BUS_ID.encode())


@exported("hipDeviceGetByPCIBusId")
def _by_bus_id(hip: Device, out: int, bus_id: str) -> None:
    require(_BUS_ID.startswith(bus_id) and len(bus_id) >= len(_BUS_ID) - 2)
    hip.client.put(out, "i", 0)


@exported("hipDeviceComputeCapability")
def _capability(hip: Device, major: int, minor: int, device: Ordinal) -> None:
    hip.client.put(major, "i", properties(hip.target)["major"])
    hip.client.put(minor, "i", properties(hip.target)["minor"])


@exported("hipDeviceCanAccessPeer")
def _can_access_peer(hip: Device, out: int, device: Ordinal, peer: Ordinal) -> None:
    hip.client.put(out, "i", 0)


@exported("hipDeviceEnablePeerAccess hipDeviceDisablePeerAccess")
def _peer_access(hip: Device) -> Status:
    return Status.INVALID_DEVICE  # there is no other


@exported("""
    hipSetDevice hipDevicePrimaryCtxRelease hipCtxDestroy/0 hipCtxSetCurrent/0 hipCtxPushCurrent/0
    hipDeviceSetCacheConfig/0 hipDeviceSetSharedMemConfig/0 hipProfilerStart/0 hipProfilerStop/0
""")
def _changes_nothing(hip: Device, device: Ordinal = Ordinal(0)) -> None:
    """There is one device with one context, and its caches have no settings."""


@exported("hipInit")
def _initialise(hip: Device, flags: Unsigned) -> None:
    require(not flags)


@exported("hipSetDeviceFlags")
def _set_flags(hip: Device, flags: Unsigned) -> None:
    require(flags < 32 and (flags & 7).bit_count() <= 1)  # one way to wait, at most
    hip.flags = flags


@exported("hipDeviceGetLimit")
def _limit(hip: Device, out: int, limit: Int) -> None:
    require(limit in hip.limits, Status.UNSUPPORTED_LIMIT)
    hip.client.put(out, "N", hip.limits[limit])


@exported("hipDeviceSetLimit")
def _set_limit(hip: Device, limit: Int, value: int) -> None:
    require(limit in hip.limits, Status.UNSUPPORTED_LIMIT)
    hip.limits[limit] = value


@exported("hipDeviceSynchronize hipCtxSynchronize")
def _synchronise(hip: Device) -> None:
    hip.synchronise()


@exported("hipDeviceReset", is_plain=True)
def _reset(hip: Device) -> None:
    hip.reset()
    _clear_error(hip)


@exported("hipPeekAtLastError", is_plain=True)
def _peek(hip: Device) -> Status:
    """Before HIP 7, a call that succeeds clears it."""
    return hip.client.last_error if hip.major >= 7 else hip.client.last_status


def _clear_error(hip: Device) -> None:
    hip.client.last_error = hip.client.last_status = Status.SUCCESS


@exported("hipGetLastError", is_plain=True)
def _last_error(hip: Device) -> Status:
    status = _peek(hip)
    _clear_error(hip)
    return status


@exported("hipExtGetLastError", is_plain=True)
def _last_status(hip: Device) -> Status:
    status, hip.client.last_status = hip.client.last_status, Status.SUCCESS
    return status


@exported("hipGetErrorName", is_plain=True)
def _error_name(hip: Device, status: Int) -> int:
    return hip.constant_text(Status(status).c_name)


@exported("hipGetErrorString", is_plain=True)
def _error_text(hip: Device, status: Int) -> int:
    words = Status(status).name.lower().replace("_", " ")
    return hip.constant_text(f"{words} ({Status(status).c_name})" if status else "no error")


@exported("hipDrvGetErrorName", is_plain=True)
def _put_error_name(hip: Device, status: Int, out: int) -> None:
    hip.client.put(out, "P", _error_name(hip, status))


@exported("hipDrvGetErrorString", is_plain=True)
def _put_error_text(hip: Device, status: Int, out: int) -> None:
    hip.client.put(out, "P", _error_text(hip, status))


@exported("hipGetProcAddress")
def _address(hip: Device, name: str, out: int, version: Int, flags: int, outcome: int) -> None:
    revised = hip.addresses.get(f"{name}R0600") if version >= 600 else None
    address = revised or hip.addresses.get(name, 0)
    hip.client.put(out, "P", address)
    if outcome:
        hip.client.put(outcome, "i", not address)
    require(address)
