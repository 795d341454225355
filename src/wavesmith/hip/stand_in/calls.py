"""The table of HIP's functions, and how their arguments are read from registers and the stack.

A function takes the `Device`, and then HIP's parameters. Their annotations say how to read them: an
`int` is a pointer or a size, and an object is found by its handle. The ABI is that of x86-64.
"""

import inspect
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NewType, TypeVar

from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in.client import Refusal, require
from wavesmith.hip.stand_in.device import Device
from wavesmith.hip.stand_in.queues import Object, Stream

Int = NewType("Int", int)  # C's, or an enumeration
Unsigned = NewType("Unsigned", int)
Ordinal = NewType("Ordinal", int)  # a device's number, of which 0 is the only one
Handler = TypeVar("Handler", bound=Callable[..., int | None])

_REGISTERS = 6
_LEGACY_STREAM, _THREAD_STREAM = 1, 2
_PER_THREAD = "_spt"  # ends the name of a function whose null stream is the thread's own


class Dim3(NamedTuple):
    x: int
    y: int
    z: int


class Extent(NamedTuple):
    width: int
    height: int
    depth: int


class Pitched(NamedTuple):
    address: int
    pitch: int
    width: int
    height: int


_LAYOUTS = {Dim3: "3I4x", Extent: "3Q", Pitched: "4Q", Int: "i4x", Ordinal: "i4x", Unsigned: "I4x"}


class Call(NamedTuple):
    handler: Callable[..., int | None]
    parameters: list[Any]  # the types of those that the program passes
    blocks: bool  # the handler's next parameter is a stream: it gets the null one, which is awaited
    is_plain: bool


CALLS: dict[str, Call] = {}


def exported(names: str, is_plain: bool = False) -> Callable[[Handler], Handler]:
    """`NAME/N` passes only the first N parameters. One that `is_plain` gives its own result, and
    has nothing to do with the last error or with a kernel's fault."""

    def register(handler: Handler) -> Handler:
        types = [each.annotation for each in inspect.signature(handler).parameters.values()][1:]
        for name, _, count in (each.partition("/") for each in names.split()):
            given = int(count or len(types))
            blocks = types[given : given + 1] == [Stream]
            CALLS[name] = Call(handler, types[:given], blocks, is_plain)
        return handler

    return register


def call_named(name: str) -> Call | None:
    return CALLS.get(name.removesuffix(_PER_THREAD))


def stream_of(hip: Device, handle: int) -> Stream:
    if handle == _THREAD_STREAM:
        hip.client.own_stream = own = hip.client.own_stream or Stream(handle=_THREAD_STREAM)
        return own
    if handle in (0, _LEGACY_STREAM):
        return hip.queues.null
    return hip.find(Stream, handle, Status.CONTEXT_IS_DESTROYED)


def _arguments(hip: Device, call: Call, words: Sequence[int], null: int) -> Iterator[Any]:
    registers, stack = [*words[:_REGISTERS]], [*words[_REGISTERS + 1 :]]
    for kind in call.parameters:
        layout = _LAYOUTS.get(kind, "Q")
        count = struct.calcsize(layout) // 8
        source = registers if count <= min(len(registers), 2) else stack
        values = struct.unpack(layout, struct.pack(f"{count}Q", *source[:count]))
        del source[:count]
        if len(values) > 1:
            yield kind(*values)
        elif kind is Stream:
            yield stream_of(hip, values[0] or null)
        elif isinstance(kind, type) and issubclass(kind, Object):
            yield hip.find(kind, values[0], Status.INVALID_HANDLE)
        else:
            require(kind is not Ordinal or not values[0], Status.INVALID_DEVICE)
            yield hip.client.text(values[0]) if kind is str else values[0]


def perform(hip: Device, name: str, call: Call, words: Sequence[int]) -> int:
    """`words` has the argument registers, the return address and then the stack."""
    client, null = hip.client, _THREAD_STREAM if name.endswith(_PER_THREAD) else 0
    try:
        require(call.is_plain or not hip.fault, hip.fault)
        streams = [stream_of(hip, null)] if call.blocks else []
        result = call.handler(hip, *_arguments(hip, call, words, null), *streams) or 0
        hip.wait_for(lambda: not hip.starting)
        for stream in streams:
            hip.synchronise(stream)
    except Refusal as refusal:
        result = refusal.status
    if not call.is_plain:
        client.last_status = Status(result)
        if result not in (Status.SUCCESS, Status.NOT_READY):
            client.last_error = client.last_status
    return result
