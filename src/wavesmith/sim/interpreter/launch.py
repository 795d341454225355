"""The state of an interpreted launch, and how its memory is laid out at the start."""

import math
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from wavesmith.codeobject.identity import DEFAULT_VERSION
from wavesmith.codeobject.metadata import HIDDEN_ARGUMENTS, HIDDEN_SIZE, OLD_HIDDEN_ARGUMENTS
from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.values import Function, Module, Value
from wavesmith.sim.grid import Grid, Local, Pointer, byte_count
from wavesmith.sim.interpreter.faults import Undecided, Unsupported
from wavesmith.sim.interpreter.lanes import Array, Lanes
from wavesmith.sim.interpreter.memory import APERTURES, Memory, Region
from wavesmith.sim.interpreter.order import Order
from wavesmith.target.processors import Target

STEP_LIMIT = 2_000_000  # operations, each for a whole work-group
MAX_GROUP_ITEMS = 1024

_PASSED_ON = (op.EXTRACTELEMENT, op.INSERTELEMENT, op.SHUFFLEVECTOR, op.FNEG, op.FMUL)
_FUNCTION_BASE = 1 << 20
_SPARE_BYTES = 1 << 18  # for all but the buffers; the arena grows if it must


class Buffer(NamedTuple):
    """An array among the arguments, and where the interpreter keeps its copy."""

    array: Array
    region: Region


def _summable(function: Function) -> set[Value]:
    """The values that may reach a sum: all but those that are only ever compared."""
    found: set[Value] = set()
    work = [value for value in function.operations() if value.op not in (op.FCMP, *_PASSED_ON)]
    while work:
        fresh = set(work.pop().args) - found
        found |= fresh
        work += [value for value in fresh if value.op in _PASSED_ON]
    return found


def identity(array: Array) -> tuple[int, int]:
    """Views of the same bytes are one buffer."""
    start = array.__array_interface__["data"][0] if array.flags.c_contiguous else id(array)
    return start, array.nbytes


class Launch:
    """Takes the arguments of `wavesmith.run`, but leaves the arrays as they are."""

    def __init__(
        self,
        module: Module,
        kernel: Function,
        arguments: Sequence[Any],
        grid: Grid,
        wave_size: int,
        *,
        dynamic_lds: int = 0,
        reachable: Sequence[Pointer] = (),
        fp_contract: str = "on",
        step_limit: int = STEP_LIMIT,
        layout: int = 0,
        version: int = DEFAULT_VERSION,
        target: Target | None = None,
    ) -> None:
        if grid.group_items > MAX_GROUP_ITEMS:
            raise Error(
                f"a work-group may have {MAX_GROUP_ITEMS} work-items, not {grid.group_items}"
            )
        self.module = module
        self.kernel = kernel
        self.grid = grid
        self.wave_size = wave_size
        self.target = target  # for the few intrinsics whose meaning depends on it
        self.fp_contract = fp_contract
        self.step_limit = step_limit
        self.steps = 0
        self.deadline = math.inf  # by `time.monotonic`
        self.finished: list[int] = []  # the numbers of work-groups
        self.undecided: Undecided | None = None  # why the first to be left out was
        self.has_open_address = False  # of some load, which may then fault
        arrays = [
            each.array if isinstance(each, Pointer) else each for each in (*arguments, *reachable)
        ]
        given = sum({identity(a): a.nbytes for a in arrays if isinstance(a, np.ndarray)}.values())
        self.memory = Memory(layout, wave_size, given + _SPARE_BYTES)
        self._buffers: dict[tuple[int, int], Buffer] = {}
        self.constants: dict[Value, Lanes] = {}
        self.pointers: dict[str, int] = {}  # by the intrinsic that gives them
        self.initial_values: list[tuple[Value, int]] = []  # of globals, each with its home
        self.order_of = cache(Order)  # of a function
        self.summable_in = cache(_summable)
        self.functions = {
            _FUNCTION_BASE + 256 * (number + layout): function
            for number, function in enumerate(module.functions.values())
        }
        self._addresses = {function.name: at for at, function in self.functions.items()}
        self._place_globals(byte_count("dynamic_lds", dynamic_lds))
        self.offsets = self._place_arguments(arguments)
        for pointer in reachable:
            self._address_of("a reachable buffer", pointer)
        self.buffers = list(self._buffers.values())
        stated = module.flags.get("amdhsa_code_object_version")
        self._place_runtime_data(int(stated) // 100 if stated else version)

    def address(self, symbol: str) -> int:
        if symbol not in self._addresses:
            raise Unsupported(f"the interpreter has no definition of @{symbol}", self.module.file)
        return self._addresses[symbol]

    def _place_globals(self, dynamic_lds: int) -> None:
        self._place_fixed_lds(dynamic_lds)
        dynamic = self.memory.allocate("dynamic LDS", types.LOCAL, dynamic_lds, 1024)
        for variable in self.module.globals.values():
            space = types.LOCAL if variable.space == types.LOCAL else types.GLOBAL
            if variable.address >= 0:
                self._addresses[variable.name] = APERTURES[types.LOCAL] + variable.address
            elif space == types.LOCAL and variable.type.size == 0:
                self._addresses[variable.name] = dynamic.start
            elif variable.initial or space == types.LOCAL:
                align = max(variable.align, variable.type.align)
                name, size = "@" + variable.name, variable.type.size
                region = self.memory.allocate(name, space, size, align, 1, variable.constant)
                self._addresses[variable.name] = region.start
                if variable.initial and not variable.name.startswith("llvm."):
                    self.initial_values.append((variable.initial, region.home))

    def _place_fixed_lds(self, dynamic_lds: int) -> None:
        """What "amdgpu-lds-size" and !absolute_symbol describe is one object, at address 0."""
        size = self.kernel.attributes.words.get("amdgpu-lds-size", "").partition(",")[0]
        ends = [int(size[:12]) if size.isdecimal() else 0]
        for variable in self.module.globals.values():
            if variable.address >= 0:
                ends.append(variable.address + (variable.type.size or dynamic_lds))
        if max(ends):
            self.memory.allocate_first_lds("the reserved LDS", max(ends))

    def _place_arguments(self, arguments: Sequence[Any]) -> list[int]:
        """Lay the kernel's argument segment out, and return the offsets in it."""
        kernel = self.kernel
        if len(arguments) != len(kernel.arguments):
            wanted = len(kernel.arguments)
            raise Error(f"kernel '{kernel.name}' takes {wanted} arguments, not {len(arguments)}")
        segment, offsets = b"", []
        for formal, attributes, given in zip(
            kernel.arguments, kernel.parameters, arguments, strict=True
        ):
            type = passed_type(kernel, formal)
            align = int(attributes.words.get("align", 0)) if type is not formal.type else 0
            segment += bytes(-len(segment) % (align or type.align))
            offsets.append(len(segment))
            name = f"argument {formal.imm}" + (
                "" if formal.name.isdecimal() else f" (%{formal.name})"
            )
            data = self._bytes_of(name, given)
            if len(data) != type.size or isinstance(given, Local) != (type.space == types.LOCAL):
                raise Error(f"{name} of kernel '{kernel.name}' must be a {type.text}")
            segment += data
        region = self.memory.given("the kernel's arguments", segment, read_only=True)
        self.pointers["llvm.amdgcn.kernarg.segment.ptr"] = region.start
        return offsets

    def _bytes_of(self, name: str, given: Any) -> bytes:
        if isinstance(given, Local):
            size = byte_count("the size of a Local", given.size)
            start = self.memory.allocate(name, types.LOCAL, size, 128).start
            return struct.pack("<I", start - APERTURES[types.LOCAL])
        if given is None or isinstance(given, np.ndarray | Pointer):
            return struct.pack("<Q", 0 if given is None else self._address_of(name, given))
        if isinstance(given, tuple):
            data, widest = b"", 1
            for number, field in enumerate(given):
                part = self._bytes_of(f"field {number} of {name}", field)
                align = 1 if isinstance(field, bytes) else len(part)
                data, widest = data + bytes(-len(data) % align) + part, max(widest, align)
            return data + bytes(-len(data) % widest)
        if not isinstance(given, np.generic | bytes):
            raise Error(f"{name} cannot be a {type(given).__name__}")
        return given if isinstance(given, bytes) else given.tobytes()

    def _address_of(self, name: str, given: Array | Pointer) -> int:
        pointer = given if isinstance(given, Pointer) else Pointer(given)
        array, key = pointer.array, identity(pointer.array)
        if key not in self._buffers:
            region = self.memory.given(
                pointer.name or name, array.tobytes(), False, pointer.address
            )
            self._buffers[key] = Buffer(array, region)
        return self._buffers[key].region.start + pointer.offset | pointer.tag

    def _place_runtime_data(self, version: int) -> None:
        """Of the packet and the hidden arguments, only what describes the grid is certain."""
        grid = self.grid
        packet = self.memory.given("the dispatch packet", bytes(64), read_only=True)
        self.memory.forget(packet.span)
        shape = struct.pack("<5H3I", grid.rank, *grid.local_size, 0, *grid.global_size)
        self.memory.set(packet.home + 2, shape)
        hidden = self.memory.given("the hidden arguments", bytes(HIDDEN_SIZE), read_only=True)
        self.memory.forget(hidden.span)
        for name, number in grid.hidden_arguments().items():
            if version >= 5:
                offset, size = HIDDEN_ARGUMENTS[name]
            elif name in OLD_HIDDEN_ARGUMENTS:
                offset, size = 8 * OLD_HIDDEN_ARGUMENTS.index(name), 8
            else:
                continue
            self.memory.set(hidden.home + offset, number.to_bytes(size, "little"))
        self.pointers["llvm.amdgcn.dispatch.ptr"] = packet.start
        self.pointers["llvm.amdgcn.implicitarg.ptr"] = hidden.start


def passed_type(kernel: Function, formal: Value) -> types.Type:
    """The type of what the host passes for an argument."""
    attributes = kernel.parameters[formal.imm]
    return attributes.pointee if "byref" in attributes.words and attributes.pointee else formal.type
