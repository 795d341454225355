"""Code objects that are loaded on the device. Their variables last until they are unloaded."""

from dataclasses import dataclass, field

import numpy as np

from wavesmith.codeobject.code import CodeObject
from wavesmith.codeobject.elf import SymbolType
from wavesmith.hip.stand_in.allocations import Allocation, Allocations, Kind
from wavesmith.hip.stand_in.queues import Object
from wavesmith.sim.emulator.loader import LoadedKernel, image_at, read_only_bytes
from wavesmith.sim.emulator.program import Program

_MANAGED = ".managed"  # after a managed variable's name, its first value; the name has its address


@dataclass(eq=False)
class Function(Object):
    program: Program


@dataclass(eq=False)
class Module(Object):
    code: CodeObject
    image: Allocation
    managed: dict[str, Allocation]
    functions: dict[str, Function] = field(default_factory=dict)

    @staticmethod
    def load(code: CodeObject, memory: Allocations, managed: dict[str, Allocation]) -> "Module":
        """`managed` has the managed variables that exist already."""
        base = memory.code_base()
        image = Allocation(
            Kind.CODE, np.frombuffer(bytearray(image_at(code, base)), "u1"), base, None
        )
        image.read_only = read_only_bytes(code)
        module = Module(code, memory.add(image), dict(managed))
        for name, first in code.symbols.items():
            if name.endswith(_MANAGED) and (own := code.symbols.get(name.removesuffix(_MANAGED))):
                if own.name not in managed:
                    made = module.managed[own.name] = memory.allocate(Kind.MANAGED, first.size)
                    made.data[:] = image.data[first.address :][: first.size]
                image.window(8)[own.address] = module.managed[own.name].base
        return module

    def function(self, name: str) -> Function | None:
        if name not in self.functions and name in self.code.kernels:
            self.functions[name] = Function(Program(LoadedKernel(self.code, name, self.image.base)))
        return self.functions.get(name)

    def variable(self, name: str) -> tuple[int, int] | None:
        """Its address and its size."""
        if name in self.managed:
            return self.managed[name].base, self.managed[name].size
        symbol = self.code.symbols.get(name)
        if symbol is None or symbol.type != SymbolType.OBJECT:
            return None
        return self.image.base + symbol.address, symbol.size


@dataclass(eq=False)
class Binary(Object):
    """One that the program has built in. It is loaded when it is first needed."""

    address: int
    # By name: where the host keeps its address, where its first value is, and its size.
    managed: dict[str, tuple[int, int, int]] = field(default_factory=dict)
